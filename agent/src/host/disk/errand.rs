//! Work that a dead disk may never let finish.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::host::lock;

/// By key. It outlives the watchers, so that a reload sends no second errand after one that is stuck.
static UNDERWAY: Mutex<BTreeMap<String, Box<dyn Any + Send>>> = Mutex::new(BTreeMap::new());

/// The error says why the work could not be done at all.
pub type Outcome<T> = Result<T, String>;

/// Runs on a thread of the runtime's pool, which has no cap and is not waited for at exit.
#[derive(Clone)]
struct Errand<T> {
    started: Instant,
    outcome: watch::Receiver<Option<T>>,
}

impl<T: Clone + Send + Sync + 'static> Errand<T> {
    /// Joins the errand with this key if there is one.
    fn start(key: String, work: impl FnOnce() -> T + Send + 'static) -> Self {
        if let Some(errand) = lock(&UNDERWAY).get(&key).and_then(|errand| errand.downcast_ref::<Self>()) {
            return errand.clone();
        }
        let (sender, outcome) = watch::channel(None);
        let errand = Self { started: Instant::now(), outcome };
        lock(&UNDERWAY).insert(key.clone(), Box::new(errand.clone()));
        let listing = Listing(key);
        // If the work panics, the dropped sender tells.
        tokio::task::spawn_blocking(move || {
            let result = work();
            drop(listing);
            sender.send_replace(Some(result));
        });
        errand
    }

    fn outcome(&self) -> Option<Outcome<T>> {
        let ended = self.outcome.has_changed().is_err();
        let result = self.outcome.borrow().clone();
        result.map(Ok).or_else(|| ended.then(|| Err("a thread has panicked".into())))
    }
}

struct Listing(String);

impl Drop for Listing {
    fn drop(&mut self) {
        lock(&UNDERWAY).remove(&self.0);
    }
}

/// An errand that is run again and again, one at a time.
pub struct Routine<T> {
    errand: Option<Errand<T>>,
    timeout: Duration,
    stuck: bool,
    due: Option<Instant>,
    pub last: Option<Outcome<T>>,
}

impl<T: Clone + Send + Sync + 'static> Routine<T> {
    pub fn new(timeout: Duration) -> Self {
        Self { errand: None, timeout, stuck: false, due: Some(Instant::now()), last: None }
    }

    /// With `None`, it rests until it is scheduled again.
    pub fn schedule(&mut self, due: Option<Instant>) {
        self.due = due;
    }

    pub fn hasten(&mut self, latest: Instant) {
        self.due = self.due.map(|due| due.min(latest));
    }

    pub fn is_due(&self) -> bool {
        self.is_idle() && self.due.is_some_and(|due| due <= Instant::now())
    }

    pub fn is_idle(&self) -> bool {
        self.errand.is_none()
    }

    /// As of the last [`Self::collect`].
    pub fn is_stuck(&self) -> bool {
        self.stuck
    }

    pub fn start(&mut self, key: String, next: Option<Instant>, work: impl FnOnce() -> T + Send + 'static) {
        self.errand = Some(Errand::start(key, work));
        self.due = next;
    }

    /// Moves a finished errand's outcome into `last`, and says whether there was one.
    pub fn collect(&mut self) -> bool {
        let outcome = self.errand.as_ref().and_then(Errand::outcome);
        let finished = outcome.is_some();
        if finished {
            (self.errand, self.last) = (None, outcome);
        }
        self.stuck = self.errand.as_ref().is_some_and(|errand| errand.started.elapsed() >= self.timeout);
        finished
    }

    /// Waits until the errand has finished or is stuck, and collects it.
    pub async fn settle(&mut self) -> bool {
        if !self.is_idle() && !self.stuck {
            self.news().await;
        }
        self.collect()
    }

    /// Resolves when the errand finishes, turns out to be stuck, or is due.
    pub async fn news(&self) {
        match (&self.errand, self.due) {
            (Some(errand), _) => {
                let mut outcome = errand.outcome.clone();
                tokio::select! {
                    _ = outcome.wait_for(Option::is_some) => {}
                    () = sleep_until(errand.started + self.timeout), if !self.stuck => {}
                }
            }
            (None, Some(due)) => sleep_until(due).await,
            (None, None) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::MINUTE;

    #[tokio::test]
    async fn a_stuck_errand_is_joined_and_not_sent_again() {
        let (release, held) = std::sync::mpsc::channel();
        let mut first = Routine::new(Duration::from_millis(1));
        first.start("stuck".into(), None, move || held.recv().unwrap());
        assert!(!first.settle().await && first.is_stuck());
        drop(first);

        let mut second = Routine::new(MINUTE);
        second.start("stuck".into(), None, || "second");
        release.send("first").unwrap();
        second.settle().await;
        assert_eq!(second.last, Some(Ok("first")));
        second.start("stuck".into(), None, || "third");
        second.settle().await;
        assert_eq!(second.last, Some(Ok("third")));
    }
}
