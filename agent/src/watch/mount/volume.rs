//! Follows one mounted filesystem: its flags, the signs that cost no I/O, and the probe.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::select_all;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use tokio::time::{Instant, sleep_until};

use super::fitness::{self, Seen, Writes};
use crate::health::Verdict;
use crate::host::clock::Uptime;
use crate::host::disk::block::Block;
use crate::host::disk::errand::Routine;
use crate::host::disk::feed::Feed;
use crate::host::disk::mountinfo::Entry;
use crate::host::disk::probe::{self, Finding, Report};
use crate::host::disk::signs::{SignFiles, Signs};
use crate::watch::mount::config::Probing;

/// How often the signs are read. A fault that leaves one must show within 2 s.
pub const GLANCE: Duration = Duration::from_millis(1750);

/// What a survey found out about a filesystem.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Where it is probed.
    pub dir: PathBuf,
    pub entry: Entry,
    pub block: Option<Block>,
    pub writes: Writes,
    pub probing: Probing,
    /// For this long after a write that worked, probes only ask for the free space.
    pub write_holds_for: Duration,
}

impl Target {
    fn sign_files(&self) -> Option<SignFiles> {
        self.block.as_ref().map(|block| SignFiles::new(block, &self.entry.kind))
    }
}

/// How the mount point answers `stat` and `access`. XFS and btrfs give no other sign of having stopped.
type Touch = (Option<Errno>, Option<Errno>);

pub struct Volume {
    target: Target,
    sign_files: Option<SignFiles>,
    signs: Signs,
    untouched_until: Instant,
    next_glance: Cell<Instant>,
    next_write: Instant,
    touch: Routine<Touch>,
    probe: Routine<Result<Report, String>>,
}

impl Volume {
    /// The filesystem itself is left alone for `delay`.
    pub fn new(target: Target, delay: Duration) -> Self {
        let (now, timeout) = (Instant::now(), target.probing.timeout);
        let (touch, probe) = (Routine::new(timeout), Routine::new(timeout));
        let mut volume = Self {
            sign_files: target.sign_files(),
            target,
            signs: Signs::default(),
            untouched_until: now + delay,
            next_glance: Cell::new(now),
            next_write: now,
            touch,
            probe,
        };
        volume.touch.schedule(None);
        volume.probe_again();
        volume
    }

    /// Gives nothing while the verdict depends on a probe that is still to answer.
    pub fn look(&mut self, target: &Target, feed: &Feed) -> Option<Verdict> {
        let (touch, finding) = (self.touch.last.clone(), self.report().map(|report| report.finding));
        self.touch.collect();
        self.probe.collect();
        let turned_read_only = finding != Some(Finding::ReadOnlyHere)
            && self.report().is_some_and(|report| report.finding == Finding::ReadOnlyHere);
        let touch_changed = touch.is_some() && touch != self.touch.last;
        if self.target != *target {
            (self.target, self.sign_files, self.touch.last) = (target.clone(), target.sign_files(), None);
            self.next_glance.set(Instant::now());
            self.probe_again();
        }
        let signs_changed = self.glance();
        if signs_changed || touch_changed {
            self.probe_again();
        }
        if signs_changed || touch_changed || turned_read_only {
            feed.doubt();
        }
        if self.probe.is_due() {
            self.start_probe();
        }
        fitness::judge(&self.seen())
    }

    pub fn free_ratio(&self) -> Option<f64> {
        Some(self.report()?.space?.free_ratio)
    }

    fn report(&self) -> Option<&Report> {
        self.probe.last.as_ref()?.as_ref().ok()?.as_ref().ok()
    }

    fn seen(&self) -> Seen<'_> {
        let Target { dir, entry, writes, probing, .. } = &self.target;
        Seen {
            name: format!("{} ({})", dir.display(), entry.describe()),
            kind: &entry.kind,
            gone: self.signs.gone,
            errors: self.signs.errors,
            writes: *writes,
            shut_down: entry.shut_down || matches!(self.touch.last, Some(Ok((Some(Errno::EIO), _)))),
            stuck_for: self.probe.is_stuck().then_some(probing.timeout),
            report: self.probe.last.clone().map(Result::flatten),
        }
    }

    /// What the last probe found no longer holds.
    fn probe_again(&mut self) {
        self.probe.last = None;
        self.probe.schedule(Some(self.untouched_until));
    }

    /// Says whether the signs have changed.
    fn glance(&mut self) -> bool {
        let (now, entry) = (Instant::now(), &self.target.entry);
        if now < self.next_glance.get() {
            return false;
        }
        self.next_glance.set(next_glance());
        if self.needs_touching() && self.touch.is_idle() && now >= self.untouched_until {
            let point = entry.point.clone();
            self.touch.start(format!("touch {} {point:?}", entry.id), None, move || {
                (nix::sys::stat::stat(&*point).err(), access(&*point, AccessFlags::W_OK).err())
            });
        }
        let signs = self.read_signs();
        std::mem::replace(&mut self.signs, signs) != self.signs
    }

    fn needs_touching(&self) -> bool {
        matches!(&*self.target.entry.kind, "xfs" | "btrfs")
    }

    fn read_signs(&self) -> Signs {
        self.sign_files.as_ref().map(SignFiles::read).unwrap_or_default()
    }

    /// Resolves when a glance is due that may see something new. Most would not, and cost no look.
    async fn glance_is_worthwhile(&self) {
        loop {
            sleep_until(self.next_glance.get()).await;
            if self.needs_touching() || self.read_signs() != self.signs {
                return;
            }
            self.next_glance.set(next_glance());
        }
    }

    fn start_probe(&mut self) {
        let Target { dir, entry, writes, probing, write_holds_for, .. } = self.target.clone();
        let now = Instant::now();
        let next = Some(now + probing.every);
        // A probe could add nothing, and might make the operator's `umount` fail.
        if self.seen().has_plainly_failed() {
            return self.probe.schedule(next);
        }
        let holds =
            now < self.next_write && self.report().is_some_and(|last| last.finding == Finding::Written);
        let write = probing.write && writes == Writes::Allowed && !holds;
        if write {
            self.next_write = now + write_holds_for;
        }
        self.probe.start(format!("probe {} {dir:?} {write} {holds}", entry.device), next, move || {
            probe::run(&dir, entry.device, write).map(|report| match report.finding {
                Finding::NotAsked if holds => Report { finding: Finding::Written, ..report },
                _ => report,
            })
        });
    }

    async fn news(&self) {
        tokio::select! {
            () = self.glance_is_worthwhile(), if self.target.entry.is_disk() => {}
            () = self.touch.news() => {}
            () = self.probe.news() => {}
        }
    }
}

/// All volumes glance at the same moments, so that the agent wakes once for them.
fn next_glance() -> Instant {
    let late = Uptime::now().0.as_micros() % GLANCE.as_micros();
    Instant::now() + GLANCE - Duration::from_micros(late as u64)
}

/// Resolves when one of them needs another look.
pub async fn news<'a>(volumes: impl Iterator<Item = &'a Volume>) {
    let each: Vec<_> = volumes.map(|volume| Box::pin(volume.news())).collect();
    if each.is_empty() { std::future::pending().await } else { select_all(each).await.0 }
}
