//! Judges the free space and inodes of a filesystem.

use crate::health::Reason;
use crate::host::disk::kubelet::Threshold;
use crate::host::disk::probe::Space;

const LOW_RATIO: f64 = 0.1;

/// How far above one of the kubelet's thresholds the warning begins. By default, its collection of images leaves 20%
/// free and it evicts at 15%, so a margin of 5% would warn of a node that has just cleaned up.
const KUBELET_MARGIN: f64 = 0.03;

/// XFS and btrfs refuse real writes while they still show a little room, and still take the probe's block.
const FULL_RATIO: f64 = 0.01;
const FULL_BYTES: u64 = 1 << 20;

pub const MAKE_ROOM: &str = "Delete what is not needed, or grow the disk";

/// The reason, what follows the volume's name in the message, and the hint.
pub fn shortage(space: Space, thresholds: &[Threshold]) -> Option<(Reason, String, &'static str)> {
    let inode_ratio = space.free_inode_ratio();
    if (space.free_bytes < FULL_BYTES && space.free_ratio < FULL_RATIO) || inode_ratio == Some(0.0) {
        return Some((Reason::Full, format!("is full: {}", describe(space)), MAKE_ROOM));
    }
    let is_near = |threshold: &&Threshold| {
        let (free, total) = match threshold.is_for_inodes {
            true => (space.free_inodes, space.total_inodes),
            false => (space.free_bytes, space.total_bytes),
        };
        total > 0 && (free as f64 / total as f64) < threshold.share_of(total) + KUBELET_MARGIN
    };
    if let Some(threshold) = thresholds.iter().find(is_near) {
        let left = if threshold.is_for_inodes { describe_inodes(space) } else { describe_bytes(space) };
        let what = format!("is nearly full: {left}, and the kubelet evicts pods at {}", threshold.text);
        return Some((
            Reason::LowSpace,
            what,
            "Run `crictl rmi --prune`, delete what is not needed, or grow the disk",
        ));
    }
    let is_low = space.free_ratio.min(inode_ratio.unwrap_or(1.0)) < LOW_RATIO;
    is_low.then(|| (Reason::LowSpace, format!("is nearly full: {}", describe(space)), MAKE_ROOM))
}

/// Names whichever is scarcer.
pub fn describe(space: Space) -> String {
    let lacks_inodes =
        space.free_inode_ratio().is_some_and(|inodes| inodes < space.free_ratio.min(LOW_RATIO));
    if lacks_inodes { describe_inodes(space) } else { describe_bytes(space) }
}

fn describe_bytes(space: Space) -> String {
    format!("{}% free ({} MiB)", (space.free_ratio * 100.0).floor(), space.free_bytes >> 20)
}

fn describe_inodes(space: Space) -> String {
    format!("{}% of its inodes free", (space.free_inode_ratio().unwrap_or(1.0) * 100.0).floor())
}

/// A disk of 100 GB and 1,000 inodes.
#[cfg(test)]
pub fn with_free(free_ratio: f64, inode_ratio: f64) -> Space {
    Space {
        free_bytes: (free_ratio * 1e11) as u64,
        total_bytes: 100_000_000_000,
        free_ratio,
        free_inodes: (inode_ratio * 1e3) as u64,
        total_inodes: 1000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_comes_before_the_kubelets_threshold_and_names_it() {
        for (threshold, free, inodes, expected) in [
            (None, 0.13, 0.5, None),
            (Some(("imagefs.available", "15%")), 0.13, 0.5, Some("evicts pods at imagefs.available<15%")),
            (Some(("imagefs.available", "15%")), 0.17, 0.5, Some("evicts pods at imagefs.available<15%")),
            (Some(("imagefs.available", "15%")), 0.20, 0.5, None),
            (Some(("nodefs.available", "30G")), 0.32, 0.5, Some("evicts pods at nodefs.available<30G")),
            (Some(("nodefs.inodesFree", "25%")), 0.2, 0.5, None),
            (Some(("nodefs.inodesFree", "25%")), 0.5, 0.25, Some("25% of its inodes free, and")),
            (Some(("nodefs.available", "5%")), 0.09, 0.5, Some("is nearly full: 9% free")),
        ] {
            let thresholds =
                Vec::from_iter(threshold.and_then(|(signal, value)| Threshold::parse(signal, value)));
            let what = shortage(with_free(free, inodes), &thresholds).map(|(_, what, _)| what);
            assert_eq!(what.is_some(), expected.is_some(), "{threshold:?} {free}");
            assert!(what.unwrap_or_default().contains(expected.unwrap_or_default()), "{threshold:?} {free}");
        }
    }
}
