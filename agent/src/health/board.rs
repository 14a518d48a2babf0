//! The present condition and figures of every subject.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Reason, State, Verdict};
use crate::config::Subject;
use crate::text::printable;

/// One entry of `status --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub subject: Subject,
    pub state: State,
    pub reason: Reason,
    pub since: Timestamp,
    pub message: String,
    pub hint: String,
}

/// A condition whose reason has changed.
pub struct Change<'a> {
    pub before: Option<Reason>,
    pub now: &'a Condition,
}

/// A figure about a subject, for the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gauge {
    TokenExpiry,
    NewestBackup,
    CertificateExpiry,
    ConsumerTokenExpiry,
    FreeSpaceRatio,
    StaleRoutes,
}

pub struct Board {
    conditions: RefCell<BTreeMap<Subject, Condition>>,
    gauges: RefCell<BTreeMap<(Gauge, Subject), f64>>,
    on_change: Box<dyn Fn(Change)>,
    changes: watch::Sender<()>,
    started: Instant,
    startup_grace: Cell<Duration>,
}

impl Board {
    /// `on_change` hears of each change as it is posted, so none is lost between two reads.
    pub fn new(on_change: impl Fn(Change) + 'static) -> Rc<Self> {
        Rc::new(Self {
            conditions: RefCell::default(),
            gauges: RefCell::default(),
            on_change: Box::new(on_change),
            changes: watch::Sender::new(()),
            started: Instant::now(),
            startup_grace: Cell::default(),
        })
    }

    pub fn set_startup_grace(&self, grace: Duration) {
        self.startup_grace.set(grace);
    }

    pub fn startup_grace_ends(&self) -> Instant {
        self.started + self.startup_grace.get()
    }

    pub fn reporter(self: &Rc<Self>, subject: Subject) -> Reporter {
        Reporter { board: self.clone(), subject }
    }

    pub fn has(&self, subject: &Subject) -> bool {
        self.conditions.borrow().contains_key(subject)
    }

    /// Worst first, then by subject.
    pub fn conditions(&self) -> Vec<Condition> {
        let mut conditions: Vec<_> = self.conditions.borrow().values().cloned().collect();
        conditions.sort_by_key(|condition| std::cmp::Reverse(condition.state));
        conditions
    }

    pub fn gauges(&self) -> BTreeMap<(Gauge, Subject), f64> {
        self.gauges.borrow().clone()
    }

    /// Signals when a reason changes, a subject comes or goes, or a gauge of a time moves.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn post(&self, subject: &Subject, mut verdict: Verdict) {
        if verdict.may_yet_arrive && Instant::now() < self.startup_grace_ends() {
            verdict.reason = Reason::Pending;
        }
        let before = self.conditions.borrow().get(subject).map(|old| (old.reason, old.since));
        let unchanged_since = before.filter(|(reason, _)| *reason == verdict.reason).map(|(_, since)| since);
        let condition = Condition {
            subject: subject.clone(),
            state: verdict.reason.state(),
            reason: verdict.reason,
            since: unchanged_since.unwrap_or_else(now_in_milliseconds),
            message: printable(&verdict.message),
            hint: printable(&verdict.hint),
        };
        if unchanged_since.is_none() {
            (self.on_change)(Change { before: before.map(|(reason, _)| reason), now: &condition });
            self.changes.send_replace(());
        }
        self.conditions.borrow_mut().insert(subject.clone(), condition);
    }
}

/// Many parsers of RFC 3339 stop at microseconds.
fn now_in_milliseconds() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}

/// A task's pen: it writes one subject's condition and figures.
#[derive(Clone)]
pub struct Reporter {
    board: Rc<Board>,
    subject: Subject,
}

impl Reporter {
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    pub fn post(&self, verdict: Verdict) {
        self.board.post(&self.subject, verdict);
    }

    pub fn gauge(&self, gauge: Gauge, value: Option<f64>) {
        let (mut gauges, key) = (self.board.gauges.borrow_mut(), (gauge, self.subject.clone()));
        let before = match value {
            Some(value) => gauges.insert(key, value),
            None => gauges.remove(&key),
        };
        // Free space moves all the time, and can wait for the next regular report.
        if before != value && gauge != Gauge::FreeSpaceRatio {
            self.board.changes.send_replace(());
        }
    }

    /// For a task that reports many subjects: the pen of another of its kind.
    pub fn sibling(&self, name: &str) -> Self {
        self.board.reporter(Subject::new(self.subject.kind(), &printable(name)))
    }

    /// Takes off the board each subject of this task that `keep` refuses.
    pub fn retain(&self, keep: impl Fn(&Subject) -> bool) {
        let stays = |subject: &Subject| subject.owner() != self.subject || keep(subject);
        let mut conditions = self.board.conditions.borrow_mut();
        let before = conditions.len();
        conditions.retain(|subject, _| stays(subject));
        self.board.gauges.borrow_mut().retain(|(_, subject), _| stays(subject));
        if conditions.len() != before {
            self.board.changes.send_replace(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_reason_is_a_change() {
        let heard = Rc::new(RefCell::new(Vec::new()));
        let ear = heard.clone();
        let board = Board::new(move |change| ear.borrow_mut().push(change.now.reason));
        let reporter = board.reporter(Subject::agent());
        reporter.post(Verdict::ok("first"));
        let since = board.conditions()[0].since;
        reporter.post(Verdict::ok("second\nline"));
        assert_eq!(board.conditions()[0].since, since);
        assert_eq!(board.conditions()[0].message, "second\\nline");
        reporter.post(Verdict::new(Reason::Paused, "", ""));
        assert_eq!(*heard.borrow(), [Reason::Ok, Reason::Paused]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_absence_is_pending_only_during_the_startup_grace() {
        let board = Board::new(|_| ());
        board.set_startup_grace(Duration::from_secs(60));
        let post = |verdict| {
            board.reporter(Subject::host_mounts()).post(verdict);
            board.conditions()[0].reason
        };
        let absent = Verdict::new(Reason::NotMounted, "", "").may_yet_arrive();
        assert_eq!(post(absent.clone()), Reason::Pending);
        assert_eq!(post(Verdict::new(Reason::ReadOnly, "", "")), Reason::ReadOnly);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(post(absent), Reason::NotMounted);
    }
}
