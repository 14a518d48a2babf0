//! The watcher of one `[mount.NAME]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::fitness::Writes;
use super::placement;
use super::survey::Survey;
use super::volume::{self, GLANCE, Target, Volume};
use crate::health::{Gauge, Reason, Reporter, State, Verdict};
use crate::host::disk::block::Block;
use crate::host::disk::fstab;
use crate::host::disk::mountinfo::Table;
use crate::watch::mount::config::{MOST_MATCHES, Mount};
use crate::watch::{Context, Mode, Watcher};

/// Of several matches, the one with the first of these decides.
const WORST_FIRST: [Reason; 12] = {
    use Reason::*;
    [
        DeviceGone,
        NotMounted,
        OnRootDisk,
        WrongDevice,
        Hung,
        ReadOnly,
        IoError,
        Full,
        CheckFailed,
        FsErrors,
        LowSpace,
        Ok,
    ]
};

#[derive(Default)]
struct Found {
    targets: Vec<Target>,
    faults: Vec<Verdict>,
}

pub struct MountWatcher {
    config: Mount,
    mode: Mode,
    survey: Survey<Found>,
    volumes: BTreeMap<(PathBuf, u64), Volume>,
}

impl MountWatcher {
    pub(in crate::watch) fn new(config: Mount, context: Rc<Context>) -> Self {
        let survey = Survey::new(config.path.display().to_string(), config.probing.timeout);
        Self { config, mode: context.mode, survey, volumes: BTreeMap::new() }
    }

    /// Says whether every volume has a verdict.
    async fn look(&mut self, reporter: &Reporter) -> bool {
        let config = &self.config;
        let prepare = || {
            let config = config.clone();
            (format!("survey {config:?}"), move |table: &Table| find(&config, table))
        };
        let surveyed = self.survey.update(config.probing.every, prepare).await;
        let found =
            surveyed.unwrap_or_else(|fault| Found { targets: Vec::new(), faults: vec![fault] }.into());
        // No event tells of a directory that is made or a disk that is attached.
        if !found.faults.is_empty() {
            self.survey.repeat_within(GLANCE);
        }

        let mut before = std::mem::take(&mut self.volumes);
        let mut verdicts: Vec<_> = found.faults.iter().cloned().map(Some).collect();
        for target in &found.targets {
            let key = (target.dir.clone(), target.entry.device);
            let mut volume =
                before.remove(&key).unwrap_or_else(|| Volume::new(target.clone(), Duration::ZERO));
            verdicts.push(volume.look(target, &self.survey.feed));
            self.volumes.insert(key, volume);
        }
        let complete = verdicts.iter().all(Option::is_some);
        let worst = worst(verdicts.into_iter().flatten().collect());
        if let Some(verdict) = worst.filter(|verdict| complete || verdict.reason.state() == State::Fail) {
            let least_free = self.volumes.values().filter_map(Volume::free_ratio).min_by(f64::total_cmp);
            reporter.gauge(Gauge::FreeSpaceRatio, least_free);
            reporter.post(verdict);
        }
        complete
    }
}

impl Watcher for MountWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        while !self.look(reporter).await && self.mode == Mode::Check {
            self.wait().await;
        }
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = self.survey.news() => {}
            () = volume::news(self.volumes.values()) => {}
        }
    }
}

fn find(config: &Mount, table: &Table) -> Found {
    let places = placement::locate(config, table);
    let mut found = Found::default();
    for place in places.iter().filter(|_| places.len() <= MOST_MATCHES) {
        let block = place.mounted.as_ref().and_then(Block::of);
        let fault = place.fault(config, block.as_ref());
        // A disk whose name cannot be read may still fail in ways that can.
        let watched = fault.as_ref().is_none_or(|fault| fault.reason == Reason::CheckFailed);
        found.faults.extend(fault);
        let Some(entry) = place.mounted.clone().filter(|_| watched) else { continue };
        let writes = if !entry.mount_read_only && !entry.filesystem_read_only {
            Writes::Allowed
        } else if entry.is_image() || fstab::read_only_points().iter().any(|point| **point == *entry.point) {
            Writes::Unwanted
        } else {
            Writes::Refused
        };
        found.targets.push(Target {
            dir: place.path.clone(),
            entry,
            block,
            writes,
            probing: config.probing,
            write_holds_for: Duration::ZERO,
        });
    }
    found.faults.extend(placement::miscount(config, &places));
    found
}

/// The worst verdict, with the messages of all that share its reason.
fn worst(verdicts: Vec<Verdict>) -> Option<Verdict> {
    let reason =
        WORST_FIRST.into_iter().find(|&reason| verdicts.iter().any(|verdict| verdict.reason == reason))?;
    verdicts.into_iter().filter(|verdict| verdict.reason == reason).reduce(|mut all, next| {
        all.message = format!("{}; {}", all.message, next.message);
        all
    })
}
