//! `[mount.NAME]`, and the host's other disks.
//!
//! A survey of the mount table says which filesystems there are, and a `Volume` follows each.

pub mod config;
mod host_disks;
mod judge;
mod latency;
mod placement;
mod section;
mod survey;
mod volume;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use config::{Mount, Probing};
use futures_util::future::select_all;
use survey::{Found, Group, Survey};
use volume::Volume;

use super::{Context, OldWatcher};
use crate::duration::MINUTE;
use crate::health::{Gauge, Reporter, State, Verdict};
use crate::host::disk::feed::POLL_INTERVAL;
use crate::host::disk::mountinfo::Table;

const KERNEL_LOG: &str = "Look for a stalled disk or a frozen filesystem in `journalctl -k`";

/// A probe would make `umount` fail for a script that mounts a disk only for a moment.
const NEW_MOUNT_DELAY: Duration = Duration::from_secs(2);

/// Keeps the probes of many disks from all running at once.
const STAGGER: Duration = Duration::from_millis(20);

/// The name under which [`Found::read_only_on_purpose`] outlasts a reload and a restart.
const READ_ONLY_ON_PURPOSE: &str = "read-only-disks";

#[derive(Clone, Debug)]
enum Scope {
    Section(Mount),
    /// The disks that none of these sections covers.
    Host(Vec<Mount>),
}

struct MountWatcher {
    scope: Scope,
    context: Rc<Context>,
    survey: Survey,
    /// Absent until the first survey.
    found: Option<Arc<Found>>,
    saved_read_only: BTreeSet<(u64, u32)>,
    /// By directory and device number.
    volumes: BTreeMap<(PathBuf, u64), Volume>,
}

impl MountWatcher {
    fn new(scope: Scope, context: Rc<Context>) -> Self {
        let (survey, saved_read_only) = match &scope {
            Scope::Section(Mount { path, probing, .. }) => {
                (Survey::new(path.display().to_string(), probing.every, probing.timeout), None)
            }
            Scope::Host(_) => (
                Survey::new("the host's disks".into(), MINUTE, Probing::DEFAULT.timeout),
                context.store.load_for_boot(READ_ONLY_ON_PURPOSE),
            ),
        };
        let saved_read_only = saved_read_only.unwrap_or_default();
        Self { scope, context, survey, found: None, saved_read_only, volumes: BTreeMap::new() }
    }

    /// Says whether every volume has a verdict.
    async fn look(&mut self, reporter: &Reporter) -> bool {
        let is_host = matches!(self.scope, Scope::Host(_));
        let mut delay = if is_host && self.found.is_some() { NEW_MOUNT_DELAY } else { Duration::ZERO };
        let failure = self.update_survey().await.err();
        let mut old_volumes = std::mem::take(&mut self.volumes);
        let (mut subjects, mut is_complete) = (BTreeSet::new(), true);
        for Group { name, targets, faults } in self.found.iter().flat_map(|found| &found.groups) {
            let reporter =
                name.as_ref().map_or(reporter.clone(), |name| reporter.sibling(&name.to_string_lossy()));
            let mut verdicts: Vec<_> = faults.iter().cloned().map(Some).collect();
            let (mut free_ratios, mut latencies) = (Vec::new(), Vec::new());
            for target in targets {
                let key = (target.dir.clone(), target.entry.device);
                let mut volume = old_volumes.remove(&key).unwrap_or_else(|| {
                    delay += STAGGER;
                    Volume::new(target.clone(), delay - STAGGER)
                });
                verdicts.push(volume.look(target, &self.survey.feed));
                free_ratios.extend(volume.free_ratio());
                latencies.extend(volume.latency.last);
                self.volumes.insert(key, volume);
            }
            let is_judged = verdicts.iter().all(Option::is_some);
            let worst = merge(verdicts.into_iter().flatten());
            // The failure of the survey takes the place of this task's own subject.
            let is_replaced = failure.is_some() && name.as_ref().is_none_or(|name| name == "/");
            is_complete &= is_judged || is_replaced;
            if subjects.insert(reporter.subject().clone())
                && !is_replaced
                && let Some(verdict) = worst.filter(|worst| is_judged || worst.reason.state() == State::Fail)
            {
                reporter.gauge(Gauge::FreeSpaceRatio, free_ratios.into_iter().min_by(f64::total_cmp));
                reporter.gauge(Gauge::ProbeLatency, latencies.iter().max().map(Duration::as_secs_f64));
                reporter.post(verdict);
            }
        }
        match failure {
            Some(failure) => reporter.post(failure),
            None if is_host => reporter.retain(|subject| subjects.contains(subject)),
            None => {}
        }
        is_complete
    }

    /// If it fails, the volumes that were found before are still followed.
    async fn update_survey(&mut self) -> Result<(), Verdict> {
        let prepare = || {
            let (scope, before, saved) =
                (self.scope.clone(), self.found.clone(), self.saved_read_only.clone());
            move |table: &Table| match &scope {
                Scope::Section(config) => section::find(config, table),
                Scope::Host(covering) => host_disks::find(covering, before.as_deref(), &saved, table),
            }
        };
        let found = self.survey.update(prepare).await?;
        // No event reports a directory that is made or a disk that is attached.
        if found.groups.iter().any(|group| !group.faults.is_empty()) {
            self.survey.repeat_within(POLL_INTERVAL);
        }
        self.found = Some(found);
        Ok(())
    }
}

impl OldWatcher for MountWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        self.look(reporter).await;
    }

    async fn check(&mut self, reporter: &Reporter) {
        while !self.look(reporter).await {
            self.wait().await;
        }
    }

    async fn act(&mut self, _: &Reporter) {
        if let Some(found) =
            self.found.as_ref().filter(|found| found.read_only_on_purpose != self.saved_read_only)
        {
            self.saved_read_only.clone_from(&found.read_only_on_purpose);
            self.context.store.save_for_boot(READ_ONLY_ON_PURPOSE, &self.saved_read_only);
        }
    }

    async fn wait(&mut self) {
        let each: Vec<_> =
            self.volumes.values().map(|volume| Box::pin(volume.changed(&self.survey.feed))).collect();
        tokio::select! {
            () = self.survey.changed() => {}
            _ = async { select_all(each).await }, if !self.volumes.is_empty() => {}
        }
    }
}

/// The worst verdict, where those with one reason count as one.
fn merge(verdicts: impl Iterator<Item = Verdict>) -> Option<Verdict> {
    let mut by_reason = BTreeMap::new();
    for verdict in verdicts.flat_map(Verdict::flatten) {
        let add = |all: &mut Verdict| all.message = format!("{}; {}", all.message, verdict.message);
        by_reason.entry(verdict.reason).and_modify(add).or_insert(verdict);
    }
    Verdict::worst(by_reason.into_values())
}
