//! `[mount.NAME]`, and the host's other disks.
//!
//! A survey of the mount table says which filesystems there are, and a `Volume` follows each.

pub mod config;
mod host_disks;
mod judge;
mod known;
mod latency;
mod placement;
mod reboot;
mod section;
mod space;
mod subjects;
mod survey;
mod volume;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::{Mount, Probing};
use futures_util::future::select_all;
use known::KnownDisks;
pub use known::accept;
use subjects::{Seen, Subject};
use survey::{Found, Group, Survey};
use tokio::time::Instant;
use volume::Volume;

use super::{CannotLook, Driver, Now, Schedule, Stored, Watcher};
use crate::duration::MINUTE;
use crate::health::{Fault, Findings};
use crate::host::disk::identity::Device;
use crate::host::disk::mountinfo::Table;

const KERNEL_LOG: &str = "Look for a stalled disk or a frozen filesystem in `journalctl -k`";

/// A probe would make `umount` fail for a script that mounts a disk only for a moment.
const NEW_MOUNT_DELAY: Duration = Duration::from_secs(2);

/// Keeps the probes of many disks from all running at once.
const STAGGER: Duration = Duration::from_millis(20);

enum Scope {
    Section {
        config: Mount,
        /// Only for etcd's disks.
        known: Option<Stored<KnownDisks>>,
    },
    Host {
        /// The disks of these sections are left out.
        covering: Vec<Mount>,
        /// The last [`Found::read_only_on_purpose`].
        read_only: Stored<BTreeSet<(u64, u32)>>,
    },
}

struct MountWatcher {
    name: String,
    scope: Scope,
    survey: Survey,
    /// Absent until the first survey.
    found: Option<Arc<Found>>,
    /// By directory and device number.
    volumes: BTreeMap<(PathBuf, u64), Volume>,
}

impl MountWatcher {
    fn of_section(config: Mount, driver: &mut Driver) -> Self {
        let name = driver.name().to_owned();
        // A UUID in the config says which filesystem is right.
        let remembers =
            section::is_for_etcd(&name, &config) && !matches!(config.device, Some(Device::Uuid(_)));
        let known = remembers.then(|| driver.stored(known::file(&name)));
        let survey =
            Survey::new(config.path.display().to_string(), config.probing.every, config.probing.timeout);
        Self { name, scope: Scope::Section { config, known }, survey, found: None, volumes: BTreeMap::new() }
    }

    fn of_host(covering: Vec<Mount>, driver: &mut Driver) -> Self {
        let scope = Scope::Host { covering, read_only: driver.stored_for_boot("read-only-disks") };
        let survey = Survey::new("the host's disks".into(), MINUTE, Probing::DEFAULT.timeout);
        Self { name: driver.name().into(), scope, survey, found: None, volumes: BTreeMap::new() }
    }

    async fn update_survey(&mut self) -> Result<Arc<Found>, Fault> {
        match &self.scope {
            Scope::Section { config, .. } => {
                let prepare = || {
                    let (config, is_for_etcd) = (config.clone(), section::is_for_etcd(&self.name, config));
                    move |table: &Table| section::find(&config, is_for_etcd, table)
                };
                self.survey.update(prepare).await
            }
            Scope::Host { covering, read_only } => {
                let prepare = || {
                    let (covering, before) = (covering.clone(), self.found.clone());
                    let saved = read_only.get().unwrap_or_default();
                    move |table: &Table| host_disks::find(&covering, before.as_deref(), &saved, table)
                };
                let found = self.survey.update(prepare).await?;
                read_only.set(found.read_only_on_purpose.clone());
                Ok(found)
            }
        }
    }

    /// A volume that is new is left alone for `delay`.
    fn look_at_volumes(&mut self, found: &Found, mut delay: Duration) -> BTreeMap<String, Subject> {
        let mut old_volumes = std::mem::take(&mut self.volumes);
        let mut subjects = BTreeMap::<String, Subject>::new();
        for Group { name, targets, faults } in &found.groups {
            let name = name.as_ref().map_or(self.name.clone(), |name| name.to_string_lossy().into_owned());
            let subject = subjects.entry(name).or_default();
            subject.faults.extend_from_slice(faults);
            for target in targets {
                let key = (target.dir.clone(), target.entry.device);
                let mut volume = old_volumes.remove(&key).unwrap_or_else(|| {
                    delay += STAGGER;
                    Volume::new(target.clone(), delay - STAGGER)
                });
                let seen = volume.look(target, &self.survey.feed);
                subject.volumes.push(judge::Seen { thresholds: self.survey.thresholds(key.1), ..seen });
                self.volumes.insert(key, volume);
            }
        }
        subjects
    }

    /// Knows none while the stored state cannot be read.
    fn remember_disks(&self, found: &Found) -> KnownDisks {
        let Scope::Section { known: Some(stored), .. } = &self.scope else { return KnownDisks::default() };
        let Ok(known) = stored.get() else { return KnownDisks::default() };
        let known = known.with(&found.filesystems);
        stored.set(known.clone());
        known
    }
}

impl Watcher for MountWatcher {
    type Seen = Seen;

    /// Each look asks for the next, by when a survey or a probe is due.
    fn schedule(&self) -> Schedule {
        Schedule::every(5 * MINUTE)
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        let is_host = matches!(self.scope, Scope::Host { .. });
        let delay = if is_host && self.found.is_some() { NEW_MOUNT_DELAY } else { Duration::ZERO };
        let (found, failure) = match (self.update_survey().await, self.found.clone()) {
            (Ok(found), _) => (found, None),
            (Err(failure), Some(earlier)) => (earlier, Some(failure)),
            (Err(failure), None) => return Err(failure.into()),
        };
        self.found = Some(found.clone());
        let subjects = self.look_at_volumes(&found, delay);
        let next_survey = failure.is_none().then(|| self.survey.due());
        let due = self.volumes.values().filter_map(Volume::next_probe).chain(next_survey).min();
        Ok(Seen {
            subjects,
            failure,
            filesystems: found.filesystems.clone(),
            known: self.remember_disks(&found),
            next_look: due.map(|due| due.saturating_duration_since(Instant::now())),
        })
    }

    fn judge(&self, seen: &Seen, _: &Now) -> Findings {
        subjects::judge(&self.name, seen)
    }

    async fn changed(&mut self) {
        let each: Vec<_> =
            self.volumes.values().map(|volume| Box::pin(volume.changed(&self.survey.feed))).collect();
        tokio::select! {
            () = self.survey.changed() => {}
            _ = async { select_all(each).await }, if !self.volumes.is_empty() => {}
        }
    }
}
