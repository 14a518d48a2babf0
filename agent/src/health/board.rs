//! The present condition and figures of every subject.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::{Change, Condition, Fault, Gauge, History, Labels, Reason, State, Verdict};
use crate::config::Subject;
use crate::text::printable;

/// More faults of one subject than this would hide the worst.
const MAX_OTHERS: usize = 8;

type Gauges = BTreeMap<(Subject, Gauge), Vec<(Labels, f64)>>;

pub struct Board {
    conditions: RefCell<BTreeMap<Subject, Condition>>,
    gauges: RefCell<Gauges>,
    pub history: RefCell<History>,
    on_change: Box<dyn Fn(Change)>,
    listeners: RefCell<Vec<mpsc::UnboundedSender<Condition>>>,
    changes: watch::Sender<()>,
    silences: RefCell<BTreeMap<Subject, Timestamp>>,
    started: Instant,
    startup_grace: Cell<Duration>,
    warn_only: RefCell<BTreeSet<Subject>>,
}

impl Board {
    /// `on_change` is called for each change as it is posted, so none is lost between two reads.
    pub fn new(on_change: impl Fn(Change) + 'static) -> Rc<Self> {
        Rc::new(Self {
            conditions: RefCell::default(),
            gauges: RefCell::default(),
            history: RefCell::default(),
            on_change: Box::new(on_change),
            listeners: RefCell::default(),
            changes: watch::Sender::new(()),
            silences: RefCell::default(),
            started: Instant::now(),
            startup_grace: Cell::default(),
            warn_only: RefCell::default(),
        })
    }

    pub fn set_startup_grace(&self, grace: Duration) {
        self.startup_grace.set(grace);
    }

    pub fn startup_grace_ends(&self) -> Instant {
        self.started + self.startup_grace.get()
    }

    /// Reports the failures of these subjects as warnings, from now on.
    pub fn set_warn_only(&self, subjects: BTreeSet<Subject>) {
        self.warn_only.replace(subjects);
        for condition in self.conditions() {
            let faults =
                condition.faults().map(|fault| Verdict::new(fault.reason, fault.message, fault.hint));
            self.show(&condition.subject, faults.collect());
        }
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
        for condition in &mut conditions {
            let until = self.silences.borrow().get(&condition.subject).copied();
            condition.silenced_until = until.filter(|until| Timestamp::now() < *until);
        }
        conditions.sort_by_key(|condition| std::cmp::Reverse(condition.state));
        conditions
    }

    pub fn gauges(&self) -> Gauges {
        self.gauges.borrow().clone()
    }

    /// Signals when a reason changes, a subject comes or goes, or an urgent gauge moves.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Gives every present condition, and from then on each change.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<Condition> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.conditions().into_iter().for_each(|condition| drop(sender.send(condition)));
        self.listeners.borrow_mut().push(sender);
        receiver
    }

    pub fn show_silences(&self, silences: BTreeMap<Subject, Timestamp>) {
        if self.silences.replace(silences) != *self.silences.borrow() {
            self.changes.send_replace(());
        }
    }

    fn announce(&self, change: Change) {
        self.listeners.borrow_mut().retain(|listener| listener.send(change.now.clone()).is_ok());
        (self.on_change)(change);
        self.changes.send_replace(());
    }

    fn post(&self, subject: &Subject, verdict: Verdict) {
        let mut verdicts: Vec<_> = verdict.flatten().collect();
        let mut history = self.history.borrow_mut();
        let was_seen = &mut history.entry(subject.clone()).or_default().was_seen;
        *was_seen |= verdicts
            .iter()
            .all(|verdict| !verdict.may_yet_arrive && verdict.reason.state() != State::Unknown);
        if !*was_seen && Instant::now() < self.startup_grace_ends() {
            verdicts
                .iter_mut()
                .filter(|verdict| verdict.may_yet_arrive)
                .for_each(|verdict| verdict.reason = Reason::Pending);
        }
        drop(history);
        self.show(subject, verdicts);
    }

    fn show(&self, subject: &Subject, verdicts: Vec<Verdict>) {
        let warns_only = self.warn_only.borrow().contains(subject);
        let fault = |Verdict { reason, message, hint, .. }| {
            let state =
                if warns_only && reason.state() == State::Fail { State::Warn } else { reason.state() };
            Fault { state, reason, message: printable(&message), hint: printable(&hint) }
        };
        let mut others: Vec<_> = verdicts.into_iter().map(fault).collect();
        others.sort_by_key(|fault| (std::cmp::Reverse(fault.state), fault.reason));
        let Fault { state, reason, message, hint } = others.remove(0);
        others.truncate(MAX_OTHERS);

        let old = self.conditions.borrow_mut().remove(subject);
        let since = match &old {
            Some(old) if old.reason == reason => old.since,
            _ => self
                .history
                .borrow_mut()
                .entry(subject.clone())
                .or_default()
                .change(old.as_ref().map(|old| old.reason), reason),
        };
        let condition = Condition {
            subject: subject.clone(),
            state,
            reason,
            since,
            message,
            hint,
            others,
            silenced_until: None,
        };
        let reasons =
            |condition: &Condition| Vec::from_iter(condition.others.iter().map(|other| other.reason));
        if old
            .as_ref()
            .is_none_or(|old| (old.state, old.reason, reasons(old)) != (state, reason, reasons(&condition)))
        {
            self.announce(Change { before: old.as_ref(), now: &condition });
        }
        self.conditions.borrow_mut().insert(subject.clone(), condition);
    }
}

/// Posts one subject's condition and figures.
#[derive(Clone)]
pub struct Reporter {
    board: Rc<Board>,
    subject: Subject,
}

impl Reporter {
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    pub fn post(&self, verdict: Verdict) {
        self.board.post(&self.subject, verdict);
    }

    pub fn gauge(&self, gauge: Gauge, value: Option<f64>) {
        self.series(gauge, value.map(|value| (Labels::new(), value)));
    }

    /// Replaces all of this subject's series of `gauge`.
    pub fn series(&self, gauge: Gauge, series: impl IntoIterator<Item = (Labels, f64)>) {
        let series = Vec::from_iter(series);
        let before = self.board.gauges.borrow_mut().insert((self.subject.clone(), gauge), series.clone());
        if gauge.is_urgent() && before.unwrap_or_default() != series {
            self.board.changes.send_replace(());
        }
    }

    pub fn clear_gauges(&self) {
        self.board.gauges.borrow_mut().retain(|(subject, _), _| *subject != self.subject);
        self.board.changes.send_replace(());
    }

    /// For a task that reports many subjects: the reporter of another of its kind.
    pub fn sibling(&self, name: &str) -> Self {
        self.board.reporter(Subject::new(self.subject.kind(), &printable(name)))
    }

    /// Takes off the board each subject of this task that `keep` refuses.
    pub fn retain(&self, keep: impl Fn(&Subject) -> bool) {
        let leaves = |subject: &Subject| subject.is_reported_by(&self.subject) && !keep(subject);
        let Board { conditions, gauges, history, changes, .. } = &*self.board;
        let left: Vec<_> = conditions.borrow_mut().extract_if(.., |subject, _| leaves(subject)).collect();
        gauges.borrow_mut().retain(|(subject, _), _| !leaves(subject));
        history.borrow_mut().retain(|subject, _| !leaves(subject));
        for (subject, old) in left {
            // Whoever was told of the fault must be told that it is over.
            if old.state != State::Ok {
                self.board
                    .announce(Change { before: Some(&old), now: &Condition::no_longer_watched(subject) });
            }
            changes.send_replace(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_reason_is_a_change() {
        let heard = Rc::new(RefCell::new(Vec::new()));
        let list = heard.clone();
        let board = Board::new(move |change| list.borrow_mut().push(change.now.reason));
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
    async fn an_absence_is_pending_only_during_the_startup_grace_and_until_first_seen() {
        let board = Board::new(|_| ());
        board.set_startup_grace(Duration::from_secs(60));
        let post = |name, verdict| {
            let subject = Subject::new("mount", name);
            board.reporter(subject.clone()).post(verdict);
            board.conditions.borrow()[&subject].reason
        };
        let absent = Verdict::new(Reason::NotMounted, "", "").may_yet_arrive();
        assert_eq!(post("a", absent.clone()), Reason::Pending);
        assert_eq!(post("a", Verdict::new(Reason::ReadOnly, "", "")), Reason::ReadOnly);
        assert_eq!(post("a", absent.clone()), Reason::NotMounted);
        assert_eq!(post("b", absent.clone()), Reason::Pending);
        let both = Verdict::worst([absent.clone(), Verdict::new(Reason::Full, "", "")]).unwrap();
        assert_eq!(post("b", both), Reason::Full);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(post("b", absent), Reason::NotMounted);
    }

    #[test]
    fn the_worst_fault_is_the_reason_and_the_others_are_kept() {
        let board = Board::new(|_| ());
        let verdicts = [Reason::NearQuota, Reason::Ok, Reason::Alarm, Reason::MemberDown];
        let verdict = Verdict::worst(verdicts.map(|reason| Verdict::new(reason, "", ""))).unwrap();
        board.reporter(Subject::agent()).post(verdict);
        let faults: Vec<_> = board.conditions()[0].faults().map(|fault| fault.reason).collect();
        assert_eq!(faults, [Reason::Alarm, Reason::MemberDown, Reason::NearQuota]);
    }
}
