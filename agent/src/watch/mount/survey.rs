//! Keeps a watcher's reading of the mount table current.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::KERNEL_LOG;
use crate::health::{Reason, Verdict};
use crate::host::disk::errand::Routine;
use crate::host::disk::feed::Feed;
use crate::host::disk::mountinfo::Table;

pub struct Survey<T> {
    pub feed: Feed,
    /// What it is of, for messages.
    subject: String,
    /// With the table that it was made from.
    routine: Routine<(Weak<Table>, Arc<T>)>,
}

impl<T: Send + Sync + 'static> Survey<T> {
    pub fn new(subject: String, timeout: Duration) -> Self {
        Self { feed: Feed::follow(), subject, routine: Routine::new(timeout) }
    }

    /// Surveys again if the table has changed or `every` has passed. `prepare` gives the errand's key and work.
    pub async fn update<W: FnOnce(&Table) -> T + Send + 'static>(
        &mut self,
        every: Duration,
        prepare: impl FnOnce() -> (String, W),
    ) -> Result<Arc<T>, Verdict> {
        let failed = |why| Verdict::new(Reason::CheckFailed, why, "Check the agent's limits, and its /proc");
        let table = self.feed.table().inspect_err(|_| self.routine.schedule(None)).map_err(failed)?;
        let current = Arc::downgrade(&table);
        self.routine.collect();
        let is_current = matches!(&self.routine.last, Some(Ok((from, _))) if from.ptr_eq(&current));
        if self.routine.is_due() || (self.routine.is_idle() && !is_current) {
            let (key, work) = prepare();
            self.routine.start(key, Some(Instant::now() + every), move || (current, Arc::new(work(&table))));
        }
        self.routine.settle().await;
        match &self.routine.last {
            Some(outcome) if self.routine.is_idle() => {
                outcome.clone().map(|(_, found)| found).map_err(failed)
            }
            _ => Err(Verdict::new(
                Reason::Hung,
                format!("looking up {} does not return", self.subject),
                KERNEL_LOG,
            )),
        }
    }

    pub fn repeat_within(&mut self, delay: Duration) {
        self.routine.hasten(Instant::now() + delay);
    }

    pub async fn news(&mut self) {
        tokio::select! {
            () = self.feed.changed() => {}
            () = self.routine.news() => {}
        }
    }
}
