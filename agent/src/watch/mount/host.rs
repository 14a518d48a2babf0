//! The watcher of the disks that no section covers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::fitness::Writes;
use super::host_disks::{self, Disk};
use super::survey::Survey;
use super::volume::{self, Target, Volume};
use crate::duration::MINUTE;
use crate::health::{Gauge, Reporter};
use crate::host::disk::mountinfo::Table;
use crate::watch::mount::config::{Mount, Probing};
use crate::watch::{Context, Mode, Watcher};

/// A probe would make `umount` fail for a script that mounts a disk only for a moment.
const NEWCOMERS_PEACE: Duration = Duration::from_secs(2);

/// Keeps the probes of many disks from all running at once.
const STAGGER: Duration = Duration::from_millis(20);

pub struct HostWatcher {
    covering: Vec<Mount>,
    mode: Mode,
    survey: Survey<Vec<Disk>>,
    /// Absent until the first survey.
    disks: Option<Arc<Vec<Disk>>>,
    /// By device number.
    watched: BTreeMap<u64, Watched>,
}

struct Watched {
    name: PathBuf,
    volume: Volume,
    /// It was mounted read-only on purpose, and has been ever since.
    came_read_only: bool,
}

impl HostWatcher {
    pub(in crate::watch) fn new(covering: Vec<Mount>, context: Rc<Context>) -> Self {
        let survey = Survey::new("the host's disks".into(), Probing::DEFAULT.timeout);
        Self { covering, mode: context.mode, survey, disks: None, watched: BTreeMap::new() }
    }

    /// Says whether every disk has a verdict.
    async fn look(&mut self, reporter: &Reporter) -> bool {
        let prepare = || {
            let covering = self.covering.clone();
            let names =
                self.watched.iter().map(|(device, watched)| (*device, watched.name.clone())).collect();
            (format!("host {covering:?}"), move |table: &Table| host_disks::find(&covering, &names, table))
        };
        let surveyed = self.survey.update(MINUTE, prepare).await;
        let at_start = self.disks.is_none();
        self.disks = surveyed.clone().ok().or(self.disks.take());

        let mut before = std::mem::take(&mut self.watched);
        let (mut subjects, mut complete) = (BTreeSet::new(), true);
        let mut delay = if at_start { Duration::ZERO } else { NEWCOMERS_PEACE };
        for disk in self.disks.iter().flat_map(|disks| disks.iter()) {
            let device = disk.target.entry.device;
            let mut watched = before.remove(&device).unwrap_or_else(|| {
                delay += STAGGER;
                let volume = Volume::new(disk.target.clone(), delay - STAGGER);
                Watched { name: PathBuf::new(), volume, came_read_only: disk.pods_only || !at_start }
            });
            watched.name.clone_from(&disk.name);
            watched.came_read_only &= disk.mounted_read_only;
            let writes = if watched.came_read_only { Writes::Unwanted } else { disk.target.writes };
            let verdict = watched.volume.look(&Target { writes, ..disk.target.clone() }, &self.survey.feed);

            let pen = reporter.sibling(&disk.name.to_string_lossy());
            // The failure of the survey takes the root disk's place.
            let displaced = surveyed.is_err() && pen.subject() == reporter.subject();
            complete &= verdict.is_some();
            if subjects.insert(pen.subject().clone())
                && let Some(verdict) = verdict.filter(|_| !displaced)
            {
                pen.gauge(Gauge::FreeSpaceRatio, watched.volume.free_ratio());
                pen.post(verdict);
            }
            self.watched.insert(device, watched);
        }
        match surveyed {
            Ok(_) => reporter.retain(|subject| subjects.contains(subject)),
            Err(fault) => reporter.post(fault),
        }
        complete
    }
}

impl Watcher for HostWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        while !self.look(reporter).await && self.mode == Mode::Check {
            self.wait().await;
        }
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = self.survey.news() => {}
            () = volume::news(self.watched.values().map(|watched| &watched.volume)) => {}
        }
    }
}
