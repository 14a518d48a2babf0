//! Decides which changes become pages, and in which order they are tried. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::config::Subject;
use crate::duration::{HOUR, MINUTE, SECOND};
use crate::health::{Condition, State};

/// Beyond this many waiting pages, only each subject's latest is kept.
const MAX_PAGES: usize = 1000;

/// A page that has failed this often may be one that the receiver will never take, so other subjects go past it.
const TRIES_BEFORE_OVERTAKING: u32 = 4;

/// A subject with this many pages within an hour is flapping.
const FLAPPING_PAGES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub condition: Condition,
    /// The fault that the receiver was told of before, which is now over.
    pub replaces: Option<Condition>,
    #[serde(skip)]
    failures: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Queue {
    /// The faults that the receiver knows of once it has every page. To it, everything else is ok.
    pub open: BTreeMap<Subject, Condition>,
    pub pages: VecDeque<Page>,
    /// The latest change of each subject whose pages are held back, and when it came.
    #[serde(skip)]
    held: BTreeMap<Subject, (Condition, Instant)>,
    #[serde(skip)]
    paged_at: BTreeMap<Subject, Vec<Instant>>,
}

/// What holds pages back just now.
#[derive(Default)]
pub struct Holds {
    pub is_paused: bool,
    pub silenced: BTreeSet<Subject>,
    pub damps_flapping: bool,
}

impl Queue {
    /// Says whether there is a new page.
    pub fn add(&mut self, condition: Condition, holds: &Holds, now: Instant) -> bool {
        self.held.remove(&condition.subject);
        self.consider(condition, now, holds, now)
    }

    pub fn holds_recovery(&self, subject: &Subject) -> bool {
        self.held.get(subject).is_some_and(|(condition, _)| condition.state == State::Ok)
    }

    /// Takes in a stored queue that could be read only late. What is known of a subject by now is newer, and stays.
    pub fn merge_older(&mut self, older: Self) {
        let pages = self.pages.iter().map(|page| &page.condition.subject);
        let known = BTreeSet::from_iter(self.open.keys().chain(pages).cloned());
        self.open.extend(older.open.into_iter().filter(|(subject, _)| !known.contains(subject)));
        for page in older.pages.into_iter().rev().filter(|page| !known.contains(&page.condition.subject)) {
            self.pages.push_front(page);
        }
    }

    pub fn has_held(&self) -> bool {
        !self.held.is_empty()
    }

    /// Says whether there is a new page.
    pub fn release(&mut self, holds: &Holds, now: Instant) -> bool {
        let mut held = Vec::from_iter(std::mem::take(&mut self.held).into_values());
        held.sort_by_key(|(_, came)| *came);
        held.into_iter()
            .fold(false, |any, (condition, came)| self.consider(condition, came, holds, now) | any)
    }

    fn consider(&mut self, condition: Condition, came: Instant, holds: &Holds, now: Instant) -> bool {
        let Condition { subject, worst: crate::health::Fault { state, reason, .. }, .. } = &condition;
        let known = self.open.get(subject);
        if known.map_or(*state == State::Ok, |known| (known.state, known.reason) == (*state, *reason)) {
            return false;
        }
        self.paged_at.retain(|_, times| {
            times.retain(|&at| now < at + HOUR);
            !times.is_empty()
        });
        let is_worse = known.is_none_or(|known| *state > known.state);
        let must_settle = holds.damps_flapping && !is_worse && now < came + self.settle_time(subject);
        if holds.is_paused || must_settle || (holds.silenced.contains(subject) && *state != State::Ok) {
            self.held.insert(subject.clone(), (condition, came));
            return false;
        }
        if holds.damps_flapping {
            self.paged_at.entry(subject.clone()).or_default().push(now);
        }
        let replaces = match state {
            State::Ok => self.open.remove(subject),
            State::Warn | State::Unknown | State::Fail => {
                self.open.insert(subject.clone(), condition.clone())
            }
        };
        self.pages.push_back(Page { condition, replaces, failures: 0 });
        if self.pages.len() > MAX_PAGES.max(2 * self.open.len()) {
            self.keep_only_latest();
        }
        true
    }

    /// How long a flapping subject must stay better before that is paged. It doubles with each further flap.
    fn settle_time(&self, subject: &Subject) -> Duration {
        let excess = self.paged_at.get(subject).and_then(|times| times.len().checked_sub(FLAPPING_PAGES));
        excess.map_or(Duration::ZERO, |excess| (15 * SECOND * (1 << (excess / 2).min(6))).min(15 * MINUTE))
    }

    fn keep_only_latest(&mut self) {
        let mut pages: Vec<Option<Page>> = Vec::new();
        let mut index_of = BTreeMap::new();
        for mut page in self.pages.drain(..) {
            let earlier = index_of.insert(page.condition.subject.clone(), pages.len());
            if let Some(earlier) = earlier.and_then(|index| pages[index].take()) {
                page.replaces = earlier.replaces;
            }
            pages.push(Some(page));
        }
        // The receiver need not hear of the end of a fault that it has never heard of.
        self.pages.extend(
            pages
                .into_iter()
                .flatten()
                .filter(|page| page.replaces.is_some() || page.condition.state != State::Ok),
        );
    }

    /// A page of another subject to try, now that the first one has failed again.
    pub fn overtaker(&self) -> Option<&Page> {
        let first = self.pages.front().filter(|first| first.failures >= TRIES_BEFORE_OVERTAKING)?;
        let mut seen = BTreeSet::from([&first.condition.subject]);
        self.pages.iter().filter(|page| seen.insert(&page.condition.subject)).min_by_key(|page| page.failures)
    }

    pub fn note_attempt(&mut self, page: &Page, is_delivered: bool) {
        match self.pages.iter().position(|queued| queued.condition == page.condition) {
            Some(index) if is_delivered => drop(self.pages.remove(index)),
            Some(index) => self.pages[index].failures += 1,
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Reason;

    fn condition(name: &str, reason: Reason) -> Condition {
        Condition::new(Subject::new("mount", name), crate::health::Fault::new(reason, "", ""))
    }

    fn reasons(queue: &Queue) -> Vec<Reason> {
        queue.pages.iter().map(|page| page.condition.reason).collect()
    }

    #[test]
    fn a_flapping_subject_stays_raised_until_it_has_settled() {
        let (mut queue, start) = (Queue::default(), Instant::now());
        let holds = Holds { damps_flapping: true, ..Holds::default() };
        for second in 0..100 {
            queue.add(
                condition("a", [Reason::Hung, Reason::Ok][second as usize % 2]),
                &holds,
                start + second * SECOND,
            );
        }
        assert!(!queue.release(&holds, start + 110 * SECOND));
        assert_eq!((queue.pages.len(), queue.open.len()), (5, 1));
        assert!(queue.release(&holds, start + 115 * SECOND));
        assert_eq!(reasons(&queue), [Reason::Hung, Reason::Ok].repeat(3));
    }

    #[test]
    fn a_stored_queue_that_is_read_late_goes_first_and_undoes_nothing_newer() {
        let queue_of = |changes: &[(&str, Reason)]| {
            let mut queue = Queue::default();
            for (name, reason) in changes {
                queue.add(condition(name, *reason), &Holds::default(), Instant::now());
            }
            queue
        };
        let mut queue = queue_of(&[("a", Reason::Hung)]);
        queue.merge_older(queue_of(&[("a", Reason::Full), ("b", Reason::ReadOnly), ("a", Reason::Ok)]));
        assert_eq!((reasons(&queue), queue.open.len()), (vec![Reason::ReadOnly, Reason::Hung], 2));
    }

    #[test]
    fn a_full_queue_keeps_what_the_receiver_needs_to_end_up_right() {
        let (mut queue, holds) = (Queue::default(), Holds::default());
        queue.add(condition("told", Reason::Full), &holds, Instant::now());
        queue.pages.clear();
        queue.add(condition("told", Reason::Ok), &holds, Instant::now());
        queue.add(condition("standing", Reason::Hung), &holds, Instant::now());
        for number in 0..20 * MAX_PAGES {
            queue.add(
                condition(&(number / 2).to_string(), [Reason::Hung, Reason::Ok][number % 2]),
                &holds,
                Instant::now(),
            );
            assert!(queue.pages.len() <= MAX_PAGES);
        }
        assert_eq!(reasons(&queue)[..2], [Reason::Ok, Reason::Hung]);
    }

    #[test]
    fn a_page_that_keeps_failing_holds_up_only_its_own_subject() {
        let mut queue = Queue::default();
        for (name, reason) in [("a", Reason::Hung), ("a", Reason::Ok), ("b", Reason::Full)] {
            queue.add(condition(name, reason), &Holds::default(), Instant::now());
        }
        for _ in 0..TRIES_BEFORE_OVERTAKING {
            assert_eq!(queue.overtaker(), None);
            queue.note_attempt(&queue.pages[0].clone(), false);
        }
        queue.note_attempt(&queue.overtaker().unwrap().clone(), true);
        assert_eq!((reasons(&queue), queue.overtaker()), (vec![Reason::Hung, Reason::Ok], None));
    }
}
