use super::*;
use crate::health::{Fault, Reason};
use crate::report::pages::alert::Origin;

/// `+a` is a fault of the subject `mount:a`, and `-a` its recovery. A second letter is its key.
fn page(text: &str, is_kept: bool) -> Page {
    let fault = Fault::new(Reason::Full, "", "").with_key(&text[2..]);
    let recovery = Recovery { at: Default::default(), message: String::new(), is_healthy: true };
    let alert = Alert::new(Subject::new("mount", &text[1..2]), fault, Origin::default());
    Page::new(alert, text.starts_with('-').then_some(recovery), is_kept)
}

fn queue_of(pages: &[&str], is_kept: bool) -> Queue {
    let mut queue = Queue::default();
    pages.iter().for_each(|text| queue.push(page(text, is_kept)));
    queue
}

fn next(queue: &Queue, overtakes: bool) -> Option<Notice> {
    queue.next(Instant::now(), overtakes, false, |_| true)
}

fn name(Notice { alert, recovery, .. }: &Notice) -> String {
    format!("{}{}{}", if recovery.is_some() { '-' } else { '+' }, alert.subject.name(), alert.fault.key)
}

fn deliver_all(queue: &mut Queue) -> Vec<String> {
    let deliver = || next(queue, false).inspect(|notice| queue.note_delivery(notice)).as_ref().map(name);
    std::iter::from_fn(deliver).collect()
}

fn fail_first(queue: &mut Queue, failure: &Failure) {
    let notice = next(queue, false).unwrap();
    let was_unsure = queue.note_attempt(&notice);
    queue.note_failure(&notice, was_unsure, failure, Instant::now());
}

fn rejection() -> Failure {
    Failure { is_rejection: true, ..Failure::default() }
}

#[test]
fn a_fault_that_ends_before_it_is_taken_gets_a_recovery_only_if_its_page_may_have_arrived() {
    for (may_have_arrived, expected) in [(false, &[][..]), (true, &["-a"])] {
        let mut queue = queue_of(&["+a"], false);
        fail_first(&mut queue, &Failure { may_have_arrived, ..Failure::default() });
        queue.push(page("-a", false));
        assert_eq!(deliver_all(&mut queue), expected);
    }
}

#[test]
fn a_fault_that_ends_or_returns_while_its_page_is_on_the_way_ends_up_right() {
    let mut queue = queue_of(&["+a"], false);
    for opposite in ["-a", "+a"] {
        let on_the_way = next(&queue, false).unwrap();
        queue.note_attempt(&on_the_way);
        queue.push(page(opposite, false));
        queue.note_delivery(&on_the_way);
        assert_eq!(next(&queue, false).as_ref().map(name).as_deref(), Some(opposite));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_page_blocks_no_later_one_and_is_tried_again_until_it_is_out_of_date() {
    for is_kept in [false, true] {
        let mut queue = queue_of(&["+a1", "+a2", "+b"], is_kept);
        fail_first(&mut queue, &rejection());
        assert_eq!(deliver_all(&mut queue), ["+a2", "+b"]);
        tokio::time::advance(2 * SECOND).await;
        fail_first(&mut queue, &rejection());
        queue.push(page("-a1", is_kept));
        assert_eq!(deliver_all(&mut queue), ["-a1"]);
        assert!(queue.pages.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_recovery_that_is_always_rejected_is_given_up_and_a_fault_is_not() {
    for (text, left) in [("-a", 0), ("+a", 1)] {
        let mut queue = queue_of(&[text], false);
        for _ in 0..MAX_REJECTED_RECOVERIES {
            fail_first(&mut queue, &rejection());
            tokio::time::advance(5 * MINUTE).await;
        }
        assert_eq!(queue.pages.len(), left);
    }
}

#[test]
fn a_kept_page_that_keeps_failing_holds_up_only_its_own_subject() {
    let mut queue = queue_of(&["+a", "-a", "+b"], true);
    for _ in 0..TRIES_BEFORE_OVERTAKING {
        assert_eq!(next(&queue, true), None);
        fail_first(&mut queue, &Failure::default());
    }
    queue.note_delivery(&next(&queue, true).unwrap());
    assert_eq!(next(&queue, true), None);
    assert_eq!(deliver_all(&mut queue), ["+a", "-a"]);
}

#[test]
fn a_fault_and_the_end_of_the_one_that_it_replaces_are_joined_but_not_a_fault_and_its_own_end() {
    let mut queue = queue_of(&["+a1", "-a1", "+a1", "+a2", "+b", "-a1"], true);
    let mut replaced = Vec::new();
    while let Some(notice) = queue.next(Instant::now(), false, true, |_| true) {
        queue.note_delivery(&notice);
        replaced.push(notice.replaces.map(|ended| ended.fault.key));
    }
    assert_eq!(replaced, [None, None, None, Some("1".into()), None]);
}

#[test]
fn a_receiver_with_a_new_url_is_told_of_what_stands() {
    let mut queue = queue_of(&["+a", "+b"], false);
    queue.set_receiver("one".into());
    deliver_all(&mut queue);
    queue.push(page("-b", false));
    queue.set_receiver("one".into());
    assert_eq!(queue.pages.len(), 1);
    queue.set_receiver("other".into());
    assert_eq!(deliver_all(&mut queue), ["-b", "+a"]);
}

#[test]
fn a_stored_queue_that_is_read_late_goes_first_and_undoes_nothing_newer() {
    let mut queue = queue_of(&["+a"], true);
    queue.merge_older(queue_of(&["+a", "+b", "-a"], true));
    assert_eq!(deliver_all(&mut queue), ["+b", "+a"]);
}

#[test]
fn a_full_queue_keeps_what_the_receiver_needs_to_end_up_right() {
    let mut queue = queue_of(&["+a"], true);
    deliver_all(&mut queue);
    queue.push(page("-a", true));
    queue.push(page("+b", true));
    for number in 0..2 * MAX_PAGES {
        queue.push(page(["+c", "-c"][number % 2], true));
        queue.limit();
        assert!(queue.pages.len() <= MAX_PAGES + 3);
    }
    assert_eq!(deliver_all(&mut queue)[..2], ["-a", "+b"]);
    assert_eq!(Vec::from_iter(queue.told.iter().map(|alert| alert.subject.name())), ["b"]);
}
