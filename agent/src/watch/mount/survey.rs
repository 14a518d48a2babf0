//! Keeps a watcher's reading of the mount table current.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::KERNEL_LOG;
use super::known::Filesystem;
use super::volume::Target;
use crate::health::{Fault, Reason, State};
use crate::host::blocking::PeriodicJob;
use crate::host::clock::shared_wait;
use crate::host::disk::feed::{Feed, POLL_INTERVAL};
use crate::host::disk::kubelet::{self, Threshold};
use crate::host::disk::mountinfo::Table;

#[derive(Default)]
pub struct Found {
    pub groups: Vec<Group>,
    /// Those that hold etcd's data.
    pub filesystems: Vec<Filesystem>,
    /// The device numbers and mount ids of the host's disks that have been read-only since they were mounted.
    pub read_only_on_purpose: BTreeSet<(u64, u32)>,
}

/// What belongs to one subject.
#[derive(Default)]
pub struct Group {
    /// The mount point that names the subject, unless a section does.
    pub name: Option<PathBuf>,
    pub targets: Vec<Target>,
    pub faults: Vec<Fault>,
}

pub struct Survey {
    pub feed: Feed,
    /// What it is of, for messages.
    what: String,
    every: Duration,
    started: Instant,
    due: Instant,
    /// With the table that it was made from.
    job: PeriodicJob<(Weak<Table>, Arc<Found>)>,
    /// A job of its own, since the kubelet's files may be on a disk that hangs while this one does not.
    kubelet: PeriodicJob<BTreeMap<u64, Vec<Threshold>>>,
}

impl Survey {
    pub fn new(what: String, every: Duration, timeout: Duration) -> Self {
        Self {
            feed: Feed::follow(),
            what,
            every,
            started: Instant::now(),
            due: Instant::now(),
            job: PeriodicJob::new(timeout),
            kubelet: PeriodicJob::new(timeout),
        }
    }

    /// Surveys again if the table has changed or the time has come. `prepare` gives the blocking work.
    pub async fn update<W: FnOnce(&Table) -> Found + Send + 'static>(
        &mut self,
        prepare: impl FnOnce() -> W,
    ) -> Result<Arc<Found>, Fault> {
        let table = self.feed.table().map_err(|error| {
            Fault::new(Reason::CheckFailed, error.to_string(), "Check the agent's limits, and its /proc")
        })?;
        let current = Arc::downgrade(&table);
        self.job.collect();
        self.kubelet.collect();
        let is_current = self.job.last.as_ref().is_some_and(|(from, _)| from.ptr_eq(&current));
        if self.job.is_idle() && (self.due <= Instant::now() || !is_current) {
            self.started = Instant::now();
            self.due = self.started + shared_wait(self.every);
            let (work, own_table) = (prepare(), table.clone());
            self.job.start(format!("survey {}", self.what), move || (current, Arc::new(work(&own_table))));
            if self.kubelet.is_idle() {
                self.kubelet.start("the kubelet's thresholds".into(), move || kubelet::thresholds(&table));
            }
        }
        self.job.settle().await;
        let Some((_, found)) = self.job.last.as_ref().filter(|_| self.job.is_idle()) else {
            let message = format!("looking up {} does not return", self.what);
            return Err(Fault::new(Reason::Hung, message, KERNEL_LOG).with_key(&self.what));
        };
        // No event reports a directory that is made or a disk that is attached.
        if found.groups.iter().flat_map(|group| &group.faults).any(|fault| fault.state != State::Warn) {
            self.due = self.due.min(self.started + POLL_INTERVAL);
        }
        Ok(found.clone())
    }

    /// Absent until the kubelet's config has been read, or has turned out to hang.
    pub fn thresholds(&self, device: u64) -> Option<Vec<Threshold>> {
        match &self.kubelet.last {
            Some(all) => Some(all.get(&device).cloned().unwrap_or_default()),
            None => self.kubelet.is_stuck().then(Vec::new),
        }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    pub async fn changed(&self) {
        tokio::select! {
            () = self.feed.changed() => {}
            () = self.job.changed() => {}
            () = self.kubelet.changed() => {}
        }
    }
}
