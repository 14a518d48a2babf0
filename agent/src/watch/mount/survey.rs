//! Keeps a watcher's reading of the mount table current.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::KERNEL_LOG;
use super::volume::Target;
use crate::health::{Reason, Verdict};
use crate::host::blocking::PeriodicJob;
use crate::host::clock::shared_wait;
use crate::host::disk::feed::Feed;
use crate::host::disk::mountinfo::Table;

#[derive(Default)]
pub struct Found {
    pub groups: Vec<Group>,
    /// The device numbers and mount ids of the host's disks that have been read-only since they were mounted.
    pub read_only_on_purpose: BTreeSet<(u64, u32)>,
}

/// What belongs to one subject.
#[derive(Default)]
pub struct Group {
    /// The mount point that names the subject, unless a section does.
    pub name: Option<PathBuf>,
    pub targets: Vec<Target>,
    pub faults: Vec<Verdict>,
}

pub struct Survey {
    pub feed: Feed,
    /// What it is of, for messages.
    what: String,
    every: Duration,
    /// With the table that it was made from.
    job: PeriodicJob<(Weak<Table>, Arc<Found>)>,
}

impl Survey {
    pub fn new(what: String, every: Duration, timeout: Duration) -> Self {
        Self { feed: Feed::follow(), what, every, job: PeriodicJob::new(timeout) }
    }

    /// Surveys again if the table has changed or the time has come. `prepare` gives the blocking work.
    pub async fn update<W: FnOnce(&Table) -> Found + Send + 'static>(
        &mut self,
        prepare: impl FnOnce() -> W,
    ) -> Result<Arc<Found>, Verdict> {
        let table = self.feed.table().map_err(|error| {
            self.job.schedule(None);
            Verdict::new(Reason::CheckFailed, error.to_string(), "Check the agent's limits, and its /proc")
        })?;
        let current = Arc::downgrade(&table);
        self.job.collect();
        let is_current = self.job.last.as_ref().is_some_and(|(from, _)| from.ptr_eq(&current));
        if self.job.is_due() || (self.job.is_idle() && !is_current) {
            let (work, next) = (prepare(), Some(Instant::now() + shared_wait(self.every)));
            self.job.start(format!("survey {}", self.what), next, move || (current, Arc::new(work(&table))));
        }
        self.job.settle().await;
        match &self.job.last {
            Some((_, found)) if self.job.is_idle() => Ok(found.clone()),
            _ => Err(Verdict::new(
                Reason::Hung,
                format!("looking up {} does not return", self.what),
                KERNEL_LOG,
            )),
        }
    }

    pub fn repeat_within(&mut self, delay: Duration) {
        self.job.schedule_no_later_than(Instant::now() + delay);
    }

    pub async fn changed(&self) {
        tokio::select! {
            () = self.feed.changed() => {}
            () = self.job.changed() => {}
        }
    }
}
