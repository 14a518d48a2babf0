//! Follows one mounted filesystem: its flags, the signs that cost no I/O, and the probe.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use tokio::time::Instant;

use super::config::Probing;
use super::judge::{Seen, Writes};
use super::latency::Latency;
use crate::host::blocking::PeriodicJob;
use crate::host::clock::shared_wait;
use crate::host::disk::block::Block;
use crate::host::disk::feed::Feed;
use crate::host::disk::mountinfo::Entry;
use crate::host::disk::probe::{self, Finding, Report};
use crate::host::disk::signs::{SignFiles, Signs};

/// For a disk with no section. A write costs a sync, and the signs show most faults long before it.
const HOST_WRITE_INTERVAL: Duration = Duration::from_secs(30);

/// Time for the mount table to show an unmount that the probe has run into.
const RETRY_DELAY: Duration = Duration::from_millis(300);

/// What a survey found out about a filesystem.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Where it is probed.
    pub dir: PathBuf,
    pub entry: Entry,
    pub block: Option<Block>,
    pub writes: Writes,
    pub probing: Probing,
    /// A section names it, so it is watched more closely than the host's other disks.
    pub is_configured: bool,
}

impl Target {
    fn sign_files(&self) -> Option<SignFiles> {
        self.block.as_ref().map(|block| SignFiles::new(block, &self.entry.kind))
    }
}

/// How the mount point answers `stat`, with its device, and `access`. XFS and btrfs give no other sign of having stopped.
type Stat = (nix::Result<u64>, nix::Result<()>);

pub struct Volume {
    target: Target,
    sign_files: Option<SignFiles>,
    signs: Signs,
    untouched_until: Instant,
    /// The round in which the signs were last read. Without one, a read is due now.
    polled_in: Cell<Option<u64>>,
    next_probe: Instant,
    next_write: Instant,
    stat: PeriodicJob<Stat>,
    probe: PeriodicJob<Result<Report, String>>,
    /// The finding of the last probe that ended, even if it no longer holds.
    last_finding: Option<Finding>,
    latency: Latency,
}

impl Volume {
    /// The filesystem itself is left alone for `delay`.
    pub fn new(target: Target, delay: Duration) -> Self {
        let (now, timeout) = (Instant::now(), target.probing.timeout);
        let mut volume = Self {
            sign_files: target.sign_files(),
            target,
            signs: Signs::default(),
            untouched_until: now + delay,
            polled_in: Cell::new(None),
            next_probe: now + delay,
            next_write: now,
            stat: PeriodicJob::new(timeout),
            probe: PeriodicJob::new(timeout),
            last_finding: None,
            latency: Latency::default(),
        };
        volume.signs = volume.read_signs();
        volume
    }

    /// Starts a probe if one is due, and does not wait for it.
    pub fn look(&mut self, target: &Target, feed: &Feed) -> Seen {
        let old_stat = self.stat.last;
        self.stat.collect();
        self.collect_probe(feed);
        let stat_changed = old_stat.is_some() && old_stat != self.stat.last;
        let is_new_target = self.target != *target;
        if is_new_target {
            self.target = target.clone();
            self.sign_files = target.sign_files();
            self.stat.last = None;
            self.polled_in.set(None);
        }
        let signs_changed = self.poll(feed.round());
        if is_new_target || signs_changed || stat_changed {
            self.probe_again();
        }
        if !is_new_target && (stat_changed || signs_changed) {
            feed.read_now();
        }
        if self.next_probe().is_some_and(|due| due <= Instant::now()) {
            self.start_probe();
        }
        self.seen()
    }

    fn collect_probe(&mut self, feed: &Feed) {
        let was_running = !self.probe.is_idle();
        self.probe.collect();
        let Some(&Report { finding, latency, .. }) =
            self.report().filter(|_| was_running && self.probe.is_idle())
        else {
            return;
        };
        latency.inspect(|&latency| self.latency.add(latency));
        let is_new = self.last_finding.replace(finding) != Some(finding);
        if is_new && (finding == Finding::ReadOnlyHere || finding.is_out_of_reach()) {
            feed.read_now();
        }
        if is_new && finding.is_out_of_reach() {
            self.untouched_until = Instant::now() + RETRY_DELAY;
            self.probe_again();
        }
    }

    /// Absent while one runs.
    pub fn next_probe(&self) -> Option<Instant> {
        self.probe.is_idle().then_some(self.next_probe)
    }

    fn report(&self) -> Option<&Report> {
        self.probe.last.as_ref()?.as_ref().ok()
    }

    fn seen(&self) -> Seen {
        let Target { dir, entry, writes, probing, is_configured, .. } = &self.target;
        Seen {
            dir: dir.display().to_string(),
            description: entry.describe(),
            is_btrfs: &*entry.kind == "btrfs",
            gone: self.signs.gone,
            errors: self.signs.errors,
            writes: *writes,
            may_be_meant_read_only: entry.mount_read_only && !is_configured,
            must_be_probed: *is_configured && probing.write,
            shut_down: entry.shut_down || matches!(self.stat.last, Some((Err(Errno::EIO), _))),
            stuck_for: self.probe.is_stuck().then_some(probing.timeout),
            slow: self.latency.slow.filter(|_| *is_configured),
            latency: self.latency.last,
            report: self.probe.last.clone(),
            thresholds: None,
        }
    }

    /// What the last probe found no longer holds.
    fn probe_again(&mut self) {
        self.probe.last = None;
        self.next_probe = self.untouched_until;
    }

    /// Says whether the signs have changed.
    fn poll(&mut self, round: u64) -> bool {
        let (now, entry) = (Instant::now(), &self.target.entry);
        if self.polled_in.replace(Some(round)) == Some(round) {
            return false;
        }
        if self.needs_stat() && self.stat.is_idle() && now >= self.untouched_until {
            let point = entry.point.clone();
            self.stat.start(format!("stat {} {point:?}", entry.id), move || {
                (nix::sys::stat::stat(&*point).map(|stat| stat.st_dev), access(&*point, AccessFlags::W_OK))
            });
        }
        let signs = self.read_signs();
        std::mem::replace(&mut self.signs, signs) != self.signs
    }

    fn needs_stat(&self) -> bool {
        matches!(&*self.target.entry.kind, "xfs" | "btrfs")
    }

    fn read_signs(&self) -> Signs {
        self.sign_files.as_ref().map(SignFiles::read).unwrap_or_default()
    }

    /// Resolves when a poll is due that may see something new. Most would not, and cost no look.
    async fn poll_is_worthwhile(&self, feed: &Feed) {
        loop {
            tokio::select! {
                () = feed.round_after(self.polled_in.get()) => {}
                // The signs show a remount or an unmount too, for far less than a large table costs.
                () = feed.outdated(), if self.target.is_configured => self.polled_in.set(None),
            }
            if self.needs_stat() || self.read_signs() != self.signs {
                return;
            }
            self.polled_in.set(Some(feed.round()));
        }
    }

    fn start_probe(&mut self) {
        let Target { dir, entry, writes, probing, is_configured, .. } = self.target.clone();
        let now = Instant::now();
        self.next_probe = now + shared_wait(probing.every);
        // A probe could add nothing, and might make the operator's `umount` fail.
        if self.seen().has_plainly_failed() {
            return;
        }
        let wrote_lately =
            now < self.next_write && self.report().is_some_and(|last| last.finding == Finding::Written);
        let write = probing.write && writes == Writes::Allowed && !wrote_lately;
        if write && !is_configured {
            // Half a probe early, so that one that is due at about that time does write.
            self.next_write = now + HOST_WRITE_INTERVAL - probing.every / 2;
        }
        self.probe.start(format!("probe {}", entry.device), move || {
            let report = probe::run(&dir, entry.device, write).map_err(|error| format!("{error:#}"))?;
            Ok(match report.finding {
                Finding::NotAsked if wrote_lately => Report { finding: Finding::Written, ..report },
                _ => report,
            })
        });
    }

    /// Resolves when it needs another look.
    pub async fn changed(&self, feed: &Feed) {
        tokio::select! {
            () = self.poll_is_worthwhile(feed), if self.target.entry.is_disk() => {}
            () = self.stat.changed() => {}
            () = self.probe.changed() => {}
        }
    }
}
