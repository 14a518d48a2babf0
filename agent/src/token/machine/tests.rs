use super::*;
use crate::duration::{DAY, SECOND};
use crate::health::Reason;
use crate::remote::{CredentialEnd, Origin};

pub const SETTINGS: Settings =
    Settings { is_command: false, has_hook: false, verify_every: None, warn_before: DAY.saturating_mul(7) };

/// The host's clock, which began with the boot.
pub fn wall(at: Uptime) -> Timestamp {
    Timestamp::UNIX_EPOCH + at.0
}

pub fn issued(secret: &str, end: Uptime) -> Issued {
    Issued {
        secret: secret.into(),
        expires_at: wall(end),
        issued_at: None,
        issuer_now: None,
        expires_in: None,
        origin: Origin::Keystone(Box::default()),
        credential_end: CredentialEnd::Never,
    }
}

/// A machine, with a clock and files that a test controls.
struct Bench {
    machine: Machine,
    now: Uptime,
    publish_error: Option<String>,
}

impl Bench {
    fn new(settings: Settings, adopted: Option<Record>) -> Self {
        let (random, now) = (fastrand::Rng::with_seed(1), Uptime::default());
        Self {
            machine: Machine::new(settings, CredentialState::default(), adopted, random, now),
            now,
            publish_error: None,
        }
    }

    /// Holds the token `a`, which lasts an hour.
    fn with_token(settings: Settings) -> Self {
        let mut bench = Self::new(settings, None);
        assert_eq!(bench.send(Event::Wake), "fetch");
        bench.give("a");
        bench
    }

    /// Names the actions that follow.
    fn send(&mut self, event: Event) -> String {
        let name = |action| match action {
            Action::Publish => unreachable!(),
            Action::Ask(Call::Fetch { force }) => if force { "force" } else { "fetch" }.into(),
            Action::Ask(Call::Verify(_)) => "verify".into(),
            Action::RunHook => "hook".into(),
            Action::Reply(_, outcome) => {
                outcome.map_or_else(|why| why.to_string(), |is_new| is_new.to_string())
            }
        };
        assert!(matches!(self.machine.handle(event, self.now)[..], [Action::Publish]));
        let actions = self.machine.handle(Event::Published { error: self.publish_error.clone() }, self.now);
        Vec::<String>::from_iter(actions.into_iter().map(name)).join(" ")
    }

    fn answer(&mut self, answer: Result<Issued, Failure>) -> String {
        self.send(Event::Fetched { answer, wall: wall(self.now) })
    }

    fn give(&mut self, secret: &str) -> String {
        self.answer(Ok(issued(secret, self.now + HOUR)))
    }

    fn fail(&mut self, kind: FailureKind, retry_after: Option<Duration>) -> String {
        self.answer(Err(Failure { retry_after, ..Failure::new(kind, "down", "") }))
    }

    fn refresh(&mut self, force: bool) -> String {
        self.send(Event::Refresh(vec![Request { force, reply: None }]))
    }

    fn end_hook(&mut self, has_failed: bool) -> String {
        self.send(Event::HookEnded { error: has_failed.then(String::new) })
    }

    fn after(&mut self, gap: Duration) -> String {
        self.now = self.now + gap;
        self.send(Event::Wake)
    }

    /// Worst first. For a healthy token, one entry that is `Ok`.
    fn faults(&self) -> Vec<Fault> {
        let Some(mut findings) = self.machine.judge(self.now, wall(self.now)) else { return Vec::new() };
        if findings.faults.is_empty() {
            findings.faults.push(Fault::new(Reason::Ok, findings.summary, ""));
        }
        findings.faults.sort_by_key(|fault| fault.reason);
        findings.faults
    }

    fn reasons(&self) -> Vec<Reason> {
        self.faults().iter().map(|fault| fault.reason).collect()
    }
}

#[test]
fn a_request_is_answered_by_an_attempt_that_began_after_it() {
    let mut bench = Bench::with_token(SETTINGS);
    assert_eq!([bench.refresh(false), bench.refresh(false)], ["fetch", ""]);
    assert_eq!([bench.give("a"), bench.give("b")], ["false fetch", "true"]);
}

#[test]
fn only_an_operator_or_new_credentials_end_a_wait_that_the_issuer_asked_for() {
    let mut bench = Bench::with_token(SETTINGS);
    bench.refresh(false);
    assert_eq!(bench.fail(FailureKind::Other, Some(10 * MINUTE)), "down");
    assert_eq!([bench.after(9 * MINUTE), bench.refresh(false), bench.refresh(true)], ["", "down", "force"]);
    bench.fail(FailureKind::Other, Some(10 * MINUTE));
    assert_eq!(
        bench.send(Event::CredentialsRead { credentials: CredentialState::default(), retry_now: true }),
        "fetch"
    );
}

#[test]
fn the_daemon_serves_a_stored_token_at_once_and_a_command_only_once_it_is_confirmed() {
    let settings = Settings { verify_every: Some(MINUTE), ..SETTINGS };
    let stored = Bench::with_token(settings).machine.record;
    assert!(Bench::new(settings, stored.clone()).machine.has_tried);

    let mut command = Bench::new(Settings { is_command: true, ..settings }, stored);
    assert_eq!([command.after(50 * MINUTE), command.send(Event::Verified(Some(false)))], ["verify", "fetch"]);
    assert!(!command.machine.has_tried);
    command.give("b");
    assert!(command.machine.has_tried);
}

#[test]
fn a_replacement_that_is_rejected_at_once_starts_no_loop_of_logins() {
    let mut bench = Bench::with_token(Settings { verify_every: Some(MINUTE), ..SETTINGS });
    for (token, gap) in [("b", 1), ("c", 1), ("d", 2), ("e", 4)] {
        assert_eq!([bench.after(gap * MINUTE - SECOND), bench.after(SECOND)], ["", "verify"]);
        assert_eq!([bench.send(Event::Verified(Some(false))), bench.give(token)], ["fetch", "verify"]);
        assert_eq!(bench.send(Event::Verified(Some(false))), "");
        assert_eq!(bench.reasons(), [Reason::RefreshFailing]);
    }
    assert_eq!([bench.refresh(false), bench.give("f")], ["fetch", "true verify"]);
    bench.send(Event::Verified(Some(true)));
    assert_eq!(bench.reasons(), [Reason::Ok]);
}

#[test]
fn the_hook_runs_until_it_has_succeeded_for_the_newest_token() {
    let settings = Settings { has_hook: true, ..SETTINGS };
    let mut bench = Bench::with_token(settings);
    for seconds in [1, 2, 4] {
        assert_eq!([bench.send(Event::HookStarted), bench.end_hook(true)], ["", ""]);
        assert_eq!([bench.after(seconds * SECOND - SECOND / 2), bench.after(SECOND / 2)], ["", "hook"]);
    }
    bench.send(Event::HookStarted);
    assert_eq!(Bench::new(settings, bench.machine.record.clone()).send(Event::Wake), "hook", "after a stop");
    assert_eq!([bench.refresh(false), bench.give("b"), bench.end_hook(false)], ["fetch", "true", "hook"]);
    assert_eq!([bench.send(Event::HookStarted), bench.end_hook(false)], ["", ""]);
    assert_eq!(Bench::new(settings, bench.machine.record.clone()).send(Event::Wake), "");
}

#[test]
fn the_hook_waits_until_the_token_is_published() {
    let mut bench = Bench::new(Settings { has_hook: true, ..SETTINGS }, None);
    bench.publish_error = Some("full".into());
    assert_eq!([bench.refresh(false), bench.give("a"), bench.after(SECOND)], ["fetch", "full", ""]);
    bench.publish_error = None;
    assert_eq!(bench.after(SECOND), "hook");
}

#[test]
fn the_reason_follows_the_tokens_life_and_lesser_faults_are_kept() {
    let mut bench = Bench::new(Settings { has_hook: true, ..SETTINGS }, None);
    assert_eq!((bench.send(Event::Wake), bench.reasons()), ("fetch".into(), vec![]));
    bench.fail(FailureKind::Other, None);
    assert_eq!(bench.reasons(), [Reason::Missing]);
    bench.give("a");
    assert_eq!(bench.reasons(), [Reason::Ok]);
    bench.end_hook(true);
    (bench.now, bench.publish_error) = (Uptime(42 * MINUTE), Some("full".into()));
    bench.fail(FailureKind::Rejected, Some(40 * SECOND));
    assert_eq!(bench.reasons(), [Reason::PublishFailed, Reason::RefreshFailing, Reason::HookFailed]);
    assert_eq!(bench.faults()[1].message, "down; the token has 18m left; next try in 40s");
    bench.after(HOUR);
    assert_eq!(bench.reasons(), [Reason::Rejected, Reason::PublishFailed, Reason::HookFailed]);
    bench.fail(FailureKind::Other, None);
    assert_eq!(bench.reasons()[0], Reason::Expired);
}

#[test]
fn a_token_that_has_only_just_died_is_no_fault_yet() {
    let mut bench = Bench::with_token(SETTINGS);
    bench.after(HOUR + SECOND);
    assert_eq!(bench.reasons(), []);
    bench.after(SECOND);
    assert_eq!(bench.reasons(), [Reason::Expired]);
}

#[test]
fn a_credentials_end_is_told_in_time_and_then_named_as_the_cause() {
    let mut bench = Bench::with_token(SETTINGS);
    let in_days = |days| CredentialEnd::At(wall(Uptime(DAY * days)));
    for (credential_end, reason, words) in [
        (CredentialEnd::Unknown("no".into()), Reason::Ok, "the credential's expiry is unknown: no"),
        (in_days(8), Reason::Ok, "the credential expires in 8d"),
        (in_days(7), Reason::CredentialExpiring, "the credential expires in 7d"),
    ] {
        bench.answer(Ok(Issued { credential_end, ..issued("a", Uptime(HOUR)) }));
        let fault = &bench.faults()[0];
        assert!(fault.reason == reason && fault.message.contains(words), "{fault:?}");
    }
    bench.after(7 * DAY);
    bench.fail(FailureKind::Rejected, None);
    assert!(bench.faults()[0].message.starts_with("the credential expired at 1970-01-08T00:00:00Z; down"));
}
