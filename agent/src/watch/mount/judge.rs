//! Judges whether a mounted filesystem can be written to.

use std::fmt::Display;
use std::time::Duration;

use nix::errno::Errno;

use super::KERNEL_LOG;
use super::space::{self, MAKE_ROOM};
use crate::duration::human;
use crate::health::{Fault, Findings, Reason};
use crate::host::disk::kubelet::Threshold;
use crate::host::disk::probe::{Finding, Report, Space};

const REPAIR: &str = "Read `journalctl -k`, then unmount and run fsck";

/// What the mount's flags say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writes {
    Allowed,
    Refused,
    /// It is read-only, and meant to be.
    Unwanted,
}

pub struct Seen {
    pub dir: String,
    /// `ext4 on /dev/sdc`
    pub description: String,
    pub is_btrfs: bool,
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
    pub latency: Option<Duration>,
    pub report: Option<Result<Report, String>>,
    /// The kubelet's, for this filesystem. Absent until its config has been read.
    pub thresholds: Option<Vec<Threshold>>,
}

impl Seen {
    pub fn has_plainly_failed(&self) -> bool {
        self.gone || self.writes == Writes::Refused || self.shut_down
    }

    pub fn space(&self) -> Option<Space> {
        self.report.as_ref()?.as_ref().ok()?.space
    }

    fn say(&self, what: impl Display) -> String {
        format!("{} ({}) {what}", self.dir, self.description)
    }

    fn fault(&self, reason: Reason, what: impl Display, hint: &str) -> Fault {
        Fault::new(reason, self.say(what), hint).with_key(&self.dir)
    }

    fn not_probed(&self, why: &str) -> Fault {
        self.fault(Reason::CheckFailed, format_args!("was not probed: {why}"), "Check the agent's limits")
    }
}

/// Gives nothing while the findings depend on a probe that is still to answer.
pub fn judge(seen: &Seen) -> Option<Findings> {
    let fault = if seen.gone {
        let hint = "Attach the disk to the VM again, then unmount and mount it";
        seen.fault(Reason::DeviceGone, "is still mounted, but its disk is gone", hint)
    } else if let Some(timeout) = seen.stuck_for {
        seen.fault(
            Reason::Hung,
            format_args!("has not answered a probe within {}", human(timeout)),
            KERNEL_LOG,
        )
    } else if seen.writes == Writes::Refused {
        let fstab = format!("{REPAIR}; if it is meant to be read-only, give it `ro` in /etc/fstab");
        let is_harmless = seen.may_be_meant_read_only && seen.errors == 0;
        seen.fault(Reason::ReadOnly, "is read-only", if is_harmless { &fstab } else { REPAIR })
    } else if seen.shut_down {
        seen.fault(Reason::IoError, "has shut down", REPAIR)
    } else {
        match seen.report.as_ref()? {
            Ok(report) => return Some(judge_report(seen, report, seen.thresholds.as_deref()?)),
            Err(why) => seen.not_probed(why),
        }
    };
    Some(fault.into())
}

fn judge_report(seen: &Seen, report: &Report, thresholds: &[Threshold]) -> Findings {
    let (state, hindrance) = match report.finding {
        _ if seen.writes == Writes::Unwanted && !matches!(report.finding, Finding::Failed(_)) => {
            ("is read-only by design", None)
        }
        Finding::Written => ("takes writes", None),
        Finding::NotAsked => ("is mounted, and is not written to", None),
        Finding::ReadOnlyHere => ("is mounted, but read-only in the agent's sandbox", None),
        Finding::Elsewhere | Finding::Failed(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => (
            "is mounted, but out of the probe's reach",
            Some("Check that the agent's unit does not hide the path"),
        ),
        Finding::Failed(Errno::EACCES | Errno::EPERM) => (
            "is mounted, but the agent may not probe it",
            Some("Run the agent as root and look at `lsattr -d`, or set `probe = false`"),
        ),
        Finding::Failed(Errno::EOPNOTSUPP | Errno::EISDIR) => {
            ("is mounted, but cannot hold the probe's nameless file", None)
        }
        Finding::Failed(errno) => return judge_failed_write(seen, errno, report.space).into(),
    };
    let unknown =
        hindrance.filter(|_| seen.must_be_probed).map(|hint| seen.fault(Reason::CheckFailed, state, hint));
    let space = report.space.filter(|_| seen.writes == Writes::Allowed);
    let shortage = space.and_then(|space| space::shortage(space, thresholds));
    let shortage = shortage.map(|(reason, what, hint)| seen.fault(reason, what, hint));
    let errors = (seen.errors > 0).then(|| {
        let btrfs = "Run `btrfs scrub`, then clear the count with `btrfs device stats -z`";
        let hint = if seen.is_btrfs { btrfs } else { REPAIR };
        seen.fault(Reason::FsErrors, format_args!("has recorded errors: {}", seen.errors), hint)
    });
    let slow = seen.slow.map(|latency| {
        let what = format_args!("is slow: syncing 4 KiB keeps taking about {:.1}s", latency.as_secs_f64());
        seen.fault(Reason::SlowDisk, what, "Look for other users of the disk, and at its limits in the cloud")
    });
    let room = space.map(|space| format!("; {}", space::describe(space))).unwrap_or_default();
    Findings::new(seen.say(format_args!("{state}{room}")))
        .with([unknown, shortage, errors, slow].into_iter().flatten())
}

fn judge_failed_write(seen: &Seen, errno: Errno, space: Option<Space>) -> Fault {
    match errno {
        Errno::EROFS => seen.fault(Reason::ReadOnly, "refuses writes", REPAIR),
        Errno::ENOSPC | Errno::EDQUOT => {
            let room = space.map(|space| format!(": {}", space::describe(space))).unwrap_or_default();
            seen.fault(Reason::Full, format_args!("has no room for a write{room}"), MAKE_ROOM)
        }
        Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE => seen.not_probed(errno.desc()),
        _ => seen.fault(Reason::IoError, format_args!("fails the probe: {}", errno.desc()), REPAIR),
    }
}

#[cfg(test)]
impl Seen {
    pub fn unprobed(dir: &str) -> Self {
        Self {
            dir: dir.into(),
            description: "ext4".into(),
            is_btrfs: false,
            gone: false,
            errors: 0,
            writes: Writes::Allowed,
            may_be_meant_read_only: false,
            must_be_probed: false,
            shut_down: false,
            stuck_for: None,
            slow: None,
            latency: None,
            report: None,
            thresholds: Some(Vec::new()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(seen: &mut Seen, finding: Finding, free_ratio: f64, inodes: f64) {
        seen.report =
            Some(Ok(Report { finding, space: Some(space::with_free(free_ratio, inodes)), latency: None }));
    }

    fn failed(seen: &mut Seen, errno: Errno) {
        found(seen, Finding::Failed(errno), 0.5, 0.5);
    }

    fn reason(changes: &[fn(&mut Seen)]) -> Option<Reason> {
        let mut seen = Seen::unprobed("/m");
        changes.iter().for_each(|change| change(&mut seen));
        judge(&seen).map(|findings| findings.reasons().first().copied().unwrap_or(Reason::Ok))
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
    fn warnings_of_one_volume_stand_side_by_side() {
        let mut seen = Seen { errors: 2, slow: Some(Duration::from_secs(1)), ..Seen::unprobed("/m") };
        found(&mut seen, Finding::Written, 0.05, 0.5);
        assert_eq!(judge(&seen).unwrap().reasons(), [Reason::FsErrors, Reason::SlowDisk, Reason::LowSpace]);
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
