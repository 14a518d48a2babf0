//! Judges whether a mounted filesystem can be written to.

use std::time::Duration;

use nix::errno::Errno;

use super::KERNEL_LOG;
use crate::duration::human;
use crate::health::{Reason, Verdict};
use crate::host::disk::probe::{Finding, Report, Space};

const LOW_RATIO: f64 = 0.1;

/// XFS and btrfs refuse real writes while they still show a little room, and still take the probe's block.
const FULL_RATIO: f64 = 0.01;
const FULL_BYTES: u64 = 1 << 20;

const REPAIR: &str = "Read `journalctl -k`, then unmount and run fsck";
const MAKE_ROOM: &str = "Delete what is not needed, or grow the disk";

/// What the mount's flags say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writes {
    Allowed,
    Refused,
    /// It is read-only, and meant to be.
    Unwanted,
}

pub struct Seen<'a> {
    /// `/mnt/etcd (ext4 on /dev/sdc)`
    pub name: String,
    pub kind: &'a str,
    pub gone: bool,
    pub errors: u64,
    pub writes: Writes,
    /// Someone, and not the kernel, made it read-only, and no section says that it must take writes.
    pub may_be_meant_read_only: bool,
    /// A section asks for the probe, so its flags alone do not make it ok.
    pub must_be_probed: bool,
    pub shut_down: bool,
    pub stuck_for: Option<Duration>,
    pub slow: Option<Duration>,
    pub report: Option<Result<&'a Report, &'a anyhow::Error>>,
}

impl Seen<'_> {
    pub fn has_plainly_failed(&self) -> bool {
        self.gone || self.writes == Writes::Refused || self.shut_down
    }

    fn verdict(&self, reason: Reason, what: impl std::fmt::Display, hint: &str) -> Verdict {
        Verdict::new(reason, format!("{} {what}", self.name), hint)
    }
}

/// Gives nothing while the verdict depends on a probe that is still to answer.
pub fn judge(seen: &Seen) -> Option<Verdict> {
    Some(if seen.gone {
        let hint = "Attach the disk to the VM again, then unmount and mount it";
        seen.verdict(Reason::DeviceGone, "is still mounted, but its disk is gone", hint)
    } else if let Some(timeout) = seen.stuck_for {
        seen.verdict(
            Reason::Hung,
            format_args!("has not answered a probe within {}", human(timeout)),
            KERNEL_LOG,
        )
    } else if seen.writes == Writes::Refused {
        let fstab = format!("{REPAIR}; if it is meant to be read-only, give it `ro` in /etc/fstab");
        let is_harmless = seen.may_be_meant_read_only && seen.errors == 0;
        seen.verdict(Reason::ReadOnly, "is read-only", if is_harmless { &fstab } else { REPAIR })
    } else if seen.shut_down {
        seen.verdict(Reason::IoError, "has shut down", REPAIR)
    } else {
        match seen.report? {
            Ok(report) => judge_report(seen, report),
            Err(why) => seen.verdict(
                Reason::CheckFailed,
                format_args!("was not probed: {why:#}"),
                "Check the agent's limits",
            ),
        }
    })
}

fn judge_report(seen: &Seen, report: &Report) -> Verdict {
    let not_probed =
        |what, hint| (what, seen.must_be_probed.then(|| seen.verdict(Reason::CheckFailed, what, hint)));
    let out_of_reach = || {
        not_probed(
            "is mounted, but out of the probe's reach",
            "Check that the agent's unit does not hide the path",
        )
    };
    let (state, unknown) = match report.finding {
        _ if seen.writes == Writes::Unwanted && !matches!(report.finding, Finding::Failed(_)) => {
            ("is read-only by design", None)
        }
        Finding::Written => ("takes writes", None),
        Finding::NotAsked => ("is mounted, and is not written to", None),
        Finding::ReadOnlyHere => ("is mounted, but read-only in the agent's sandbox", None),
        Finding::Elsewhere | Finding::Failed(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => out_of_reach(),
        Finding::Failed(Errno::EACCES | Errno::EPERM) => not_probed(
            "is mounted, but the agent may not probe it",
            "Run the agent as root and look at `lsattr -d`, or set `probe = false`",
        ),
        Finding::Failed(Errno::EOPNOTSUPP | Errno::EISDIR) => {
            ("is mounted, but cannot hold the probe's nameless file", None)
        }
        Finding::Failed(errno) => return judge_failed_write(seen, errno, report.space),
    };
    let space = report.space.filter(|_| seen.writes == Writes::Allowed);
    let room = space.map(|space| match space.free_ratio.min(space.free_inode_ratio.unwrap_or(1.0)) {
        _ if is_full(space) => {
            seen.verdict(Reason::Full, format_args!("is full: {}", describe(space)), MAKE_ROOM)
        }
        ..LOW_RATIO => {
            seen.verdict(Reason::LowSpace, format_args!("is nearly full: {}", describe(space)), MAKE_ROOM)
        }
        _ => seen.verdict(Reason::Ok, format_args!("{state}; {}", describe(space)), ""),
    });
    let errors = (seen.errors > 0).then(|| {
        let btrfs = "Run `btrfs scrub`, then clear the count with `btrfs device stats -z`";
        let hint = if seen.kind == "btrfs" { btrfs } else { REPAIR };
        seen.verdict(Reason::FsErrors, format_args!("has recorded errors: {}", seen.errors), hint)
    });
    let slow = seen.slow.map(|latency| {
        let what = format_args!("is slow: syncing 4 KiB keeps taking about {:.1}s", latency.as_secs_f64());
        seen.verdict(
            Reason::SlowDisk,
            what,
            "Look for other users of the disk, and at its limits in the cloud",
        )
    });
    Verdict::worst([unknown, room, errors, slow].into_iter().flatten())
        .unwrap_or_else(|| seen.verdict(Reason::Ok, state, ""))
}

fn judge_failed_write(seen: &Seen, errno: Errno, space: Option<Space>) -> Verdict {
    match errno {
        Errno::EROFS => seen.verdict(Reason::ReadOnly, "refuses writes", REPAIR),
        Errno::ENOSPC | Errno::EDQUOT => {
            let room = space.map(|space| format!(": {}", describe(space))).unwrap_or_default();
            seen.verdict(Reason::Full, format_args!("has no room for a write{room}"), MAKE_ROOM)
        }
        Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE => seen.verdict(
            Reason::CheckFailed,
            format_args!("was not probed: {}", errno.desc()),
            "Check the agent's limits",
        ),
        _ => seen.verdict(Reason::IoError, format_args!("fails the probe: {}", errno.desc()), REPAIR),
    }
}

fn is_full(space: Space) -> bool {
    (space.free_bytes < FULL_BYTES && space.free_ratio < FULL_RATIO) || space.free_inode_ratio == Some(0.0)
}

/// Names whichever is scarcer.
fn describe(space: Space) -> String {
    let percent = |ratio: f64| (ratio * 100.0).floor();
    match space.free_inode_ratio {
        Some(inodes) if inodes < space.free_ratio.min(LOW_RATIO) => {
            format!("{}% of its inodes free", percent(inodes))
        }
        _ => format!("{}% free ({} MiB)", percent(space.free_ratio), space.free_bytes >> 20),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(seen: &mut Seen, finding: Finding, free_ratio: f64, inodes: f64) {
        let space =
            Space { free_bytes: (free_ratio * 1e9) as u64, free_ratio, free_inode_ratio: Some(inodes) };
        seen.report = Some(Ok(Box::leak(Box::new(Report { finding, space: Some(space), latency: None }))));
    }

    fn failed(seen: &mut Seen, errno: Errno) {
        found(seen, Finding::Failed(errno), 0.5, 0.5);
    }

    fn reason(changes: &[fn(&mut Seen)]) -> Option<Reason> {
        let mut seen = Seen {
            name: "/m".into(),
            kind: "ext4",
            gone: false,
            errors: 0,
            writes: Writes::Allowed,
            may_be_meant_read_only: false,
            must_be_probed: false,
            slow: None,
            shut_down: false,
            stuck_for: None,
            report: None,
        };
        changes.iter().for_each(|change| change(&mut seen));
        judge(&seen).map(|verdict| verdict.reason)
    }

    #[test]
    fn each_fault_outranks_all_those_before_it() {
        let faults: [(fn(&mut Seen), _); 12] = [
            (|seen| found(seen, Finding::Written, 0.1, 0.1), Reason::Ok),
            (|seen| found(seen, Finding::Written, 0.5, 0.09), Reason::LowSpace),
            (|seen| found(seen, Finding::Written, 0.005, 0.5), Reason::LowSpace),
            (|seen| seen.errors = 1, Reason::FsErrors),
            (|seen| found(seen, Finding::Written, 0.0, 0.5), Reason::Full),
            (|seen| found(seen, Finding::NotAsked, 0.5, 0.0), Reason::Full),
            (|seen| failed(seen, Errno::ENOSPC), Reason::Full),
            (|seen| failed(seen, Errno::EIO), Reason::IoError),
            (|seen| failed(seen, Errno::EROFS), Reason::ReadOnly),
            (|seen| (seen.writes, seen.shut_down) = (Writes::Refused, true), Reason::ReadOnly),
            (|seen| seen.stuck_for = Some(Duration::ZERO), Reason::Hung),
            (|seen| seen.gone = true, Reason::DeviceGone),
        ];
        for (index, (_, expected)) in faults.iter().enumerate() {
            assert_eq!(reason(&faults.map(|(fault, _)| fault)[..=index]), Some(*expected), "row {index}");
        }
    }

    #[test]
    fn what_only_hinders_the_probe_is_no_fault_of_the_disk() {
        assert_eq!(reason(&[|seen| seen.errors = 1]), None);
        let denied = reason(&[|seen| seen.must_be_probed = true, |seen| failed(seen, Errno::EACCES)]);
        assert_eq!(denied, Some(Reason::CheckFailed));
        let hindrances: [fn(&mut Seen); 4] = [
            |seen| failed(seen, Errno::EACCES),
            |seen| failed(seen, Errno::EOPNOTSUPP),
            |seen| found(seen, Finding::ReadOnlyHere, 0.5, 0.5),
            |seen| {
                seen.writes = Writes::Unwanted;
                found(seen, Finding::ReadOnlyHere, 0.0, 0.0);
            },
        ];
        for hindrance in hindrances {
            assert_eq!(reason(&[hindrance]), Some(Reason::Ok));
        }
    }
}
