//! Delivers changes of condition to one receiver: at least once, in order, and across restarts.

mod queue;

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

pub use queue::Page;
use queue::{Holds, Queue};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::{pause, silence};
use crate::config::Subject;
use crate::duration::{MINUTE, SECOND};
use crate::health::{Board, Condition, Fault, Reason};
use crate::host::store::Store;

const MAX_RETRY_GAP: Duration = Duration::from_secs(30);

/// By then, every disk of the host that is still there has a condition.
const HOST_MOUNTS_KNOWN: Duration = Duration::from_secs(30);

/// A long queue is saved only after this many deliveries. A restart may repeat them.
const SAVE_EVERY: usize = 50;

pub trait Receiver {
    /// A person reads the pages, and no program acts on them. So a flapping subject is damped, and a pause that is
    /// only assumed holds nothing back.
    const IS_PAGER: bool;

    /// The receiver is not told of its own failure, since that could go on for ever.
    fn is_own_failure(&self, subject: &Subject, reason: Reason) -> bool;

    /// Says whether the receiver took it. `waiting` counts the pages behind it.
    async fn deliver(&self, page: &Page, waiting: usize) -> bool;

    /// Called each minute, unless pages are going through. `is_idle` says that none waits.
    async fn remind(&self, _open: Vec<Condition>, _is_idle: bool) {}
}

struct Outbox<'a, R> {
    name: &'a str,
    receiver: &'a R,
    store: &'a Store,
    queue: RefCell<Queue>,
    /// False while a hung disk holds the stored queue. Pages are sent meanwhile, and nothing overwrites it.
    is_loaded: Cell<bool>,
    has_pages: Notify,
    has_merged: Notify,
}

/// Never returns. The queue is stored as `name`. If there is none, `open` gives the faults that the receiver knows of.
pub async fn run(
    name: &str,
    receiver: &impl Receiver,
    board: &Board,
    store: &Store,
    open: impl Future<Output = Vec<Condition>>,
) {
    let changes = board.listen();
    let loaded = store.load(name).await;
    let is_loaded = !is_hung(&loaded);
    let queue = match loaded {
        Ok(Some(queue)) => queue,
        // Every fault that stands is then paged again.
        Ok(None) | Err(_) => {
            let mut queue = Queue::default();
            queue.open.extend(open.await.into_iter().map(|condition| (condition.subject.clone(), condition)));
            queue
        }
    };
    let (has_pages, has_merged) = Default::default();
    let outbox = Outbox {
        name,
        receiver,
        store,
        queue: queue.into(),
        is_loaded: is_loaded.into(),
        has_pages,
        has_merged,
    };
    tokio::join!(outbox.collect(changes, board), outbox.deliver(), outbox.load_late());
}

fn is_hung(loaded: &io::Result<Option<Queue>>) -> bool {
    loaded.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
}

impl<R: Receiver> Outbox<'_, R> {
    async fn load_late(&self) {
        while !self.is_loaded.get() {
            let loaded = self.store.load(self.name).await;
            if !is_hung(&loaded) {
                self.queue.borrow_mut().merge_older(loaded.ok().flatten().unwrap_or_default());
                self.is_loaded.set(true);
                self.save().await;
                self.has_pages.notify_one();
                self.has_merged.notify_one();
            }
        }
    }

    async fn collect(&self, mut changes: UnboundedReceiver<Condition>, board: &Board) {
        let (started, mut batch) = (Instant::now(), Vec::new());
        loop {
            while let Ok(change) = changes.try_recv() {
                batch.push(change);
            }
            let is_early = started.elapsed() < HOST_MOUNTS_KNOWN;
            batch.extend(self.removed(board, is_early));
            let holds = self.holds().await;
            let (is_new, has_held) = {
                let (mut queue, now) = (self.queue.borrow_mut(), Instant::now());
                let pageable = batch.drain(..).filter_map(|condition| self.pageable(condition));
                let is_new = pageable.fold(false, |any, condition| queue.add(condition, &holds, now) | any);
                (queue.release(&holds, now) | is_new, queue.has_held())
            };
            if is_new {
                self.save().await;
                self.has_pages.notify_one();
            }
            let max_wait = if has_held {
                SECOND
            } else if is_early {
                HOST_MOUNTS_KNOWN
            } else {
                Duration::MAX
            };
            tokio::select! {
                change = timeout(max_wait, changes.recv()) => batch.extend(change.ok().flatten()),
                // Some of the stored faults may be over.
                () = self.has_merged.notified() => batch.extend(board.conditions()),
            }
        }
    }

    /// Recoveries for the subjects that went while the agent was not running.
    fn removed(&self, board: &Board, is_early: bool) -> Vec<Condition> {
        let host = Subject::host_mounts();
        let may_come = |subject: &Subject| {
            *subject == Subject::agent() || (is_early && board.has(&host) && subject.is_reported_by(&host))
        };
        let queue = self.queue.borrow();
        let gone = queue
            .open
            .keys()
            .filter(|subject| !board.has(subject) && !may_come(subject) && !queue.holds_recovery(subject));
        gone.cloned().map(Condition::no_longer_watched).collect()
    }

    /// The condition without those faults that are not paged. Gives nothing if it says nothing of the subject.
    fn pageable(&self, condition: Condition) -> Option<Condition> {
        let is_undecided = |fault: &Fault| !fault.reason.is_paged() && fault.reason != Reason::Paused;
        let is_left_out = |fault: &Fault| {
            !fault.reason.is_paged() || self.receiver.is_own_failure(&condition.subject, fault.reason)
        };
        let mut faults = condition.entries().filter(|fault| !is_left_out(fault)).cloned();
        match faults.next() {
            Some(worst) => Some(Condition {
                others: faults.collect(),
                ..Condition::new(condition.subject.clone(), worst)
            }),
            None if condition.faults().any(is_undecided) => None,
            None => {
                let over = Fault { since: jiff::Timestamp::now(), ..Fault::ok("the fault is over") };
                Some(Condition::new(condition.subject.clone(), over))
            }
        }
    }

    async fn holds(&self) -> Holds {
        let (is_paused, silenced) = tokio::join!(self.is_paused(), silence::current(self.store));
        Holds { is_paused, silenced: silenced.into_keys().collect(), damps_flapping: R::IS_PAGER }
    }

    async fn is_paused(&self) -> bool {
        matches!(pause::current(self.store).await, Ok(Some(pause)) if !(R::IS_PAGER && pause.is_assumed))
    }

    async fn deliver(&self) {
        let (mut gap, mut reminded) = (SECOND, Instant::now());
        let open = || self.queue.borrow().open.values().cloned().collect();
        loop {
            let first = self.queue.borrow().pages.front().cloned();
            let Some(first) = first else {
                self.receiver.remind(open(), true).await;
                reminded = Instant::now();
                while timeout(MINUTE, self.has_pages.notified()).await.is_ok()
                    && self.queue.borrow().pages.is_empty()
                {}
                continue;
            };
            if self.is_paused().await {
                sleep(SECOND).await;
            } else if self.attempt(first).await {
                gap = SECOND;
            } else {
                let overtaker = || self.queue.borrow().overtaker().cloned();
                while let Some(other) = overtaker()
                    && self.attempt(other).await
                {}
                if reminded.elapsed() >= MINUTE {
                    self.receiver.remind(open(), false).await;
                    reminded = Instant::now();
                }
                sleep(gap).await;
                gap = (2 * gap).min(MAX_RETRY_GAP);
            }
        }
    }

    async fn attempt(&self, page: Page) -> bool {
        let waiting = self.queue.borrow().pages.len() - 1;
        let is_delivered = self.receiver.deliver(&page, waiting).await;
        self.queue.borrow_mut().note_attempt(&page, is_delivered);
        if is_delivered && (waiting < SAVE_EVERY || waiting.is_multiple_of(SAVE_EVERY)) {
            self.save().await;
        }
        is_delivered
    }

    async fn save(&self) {
        if !self.is_loaded.get() {
            return;
        }
        let queue = self.queue.borrow().clone();
        if let Err(error) = self.store.save_soon(self.name, &queue).await {
            tracing::warn!("pages that wait would be lost in a restart: {error}");
        }
    }
}
