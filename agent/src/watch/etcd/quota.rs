//! The size of the database beside its quota.

use crate::health::{Fault, Reason};
use crate::text::bytes;

const WARN_PERCENT: u64 = 80;

/// Lower, so that a size near the limit does not make the warning come and go.
const CLEAR_PERCENT: u64 = 78;

/// A defragmentation that leaves more than this would bring the warning back soon.
const DEFRAGMENTED_PERCENT: u64 = 70;

/// etcd warns of a larger one.
const LARGEST_QUOTA: u64 = 8 << 30;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub total: u64,
    pub in_use: u64,
    pub quota: Option<u64>,
}

impl Size {
    pub fn summary(self) -> String {
        bytes(self.total) + &self.quota.map(|quota| format!(" of {}", bytes(quota))).unwrap_or_default()
    }

    pub fn fault(self, is_raised: bool) -> Option<Fault> {
        let quota = self.quota?;
        let percent = |size: u64| size.saturating_mul(100) / quota;
        if percent(self.total) < if is_raised { CLEAR_PERCENT } else { WARN_PERCENT } {
            return None;
        }
        let (used, free) = (percent(self.total), bytes(self.total.saturating_sub(self.in_use)));
        let message = format!(
            "the database is at {used}% of its quota, {}; a defragmentation would free {free}",
            self.summary()
        );
        let find = "find the objects that fill it with `kubectl get --raw /metrics | grep apiserver_storage_objects`, \
                    delete those that are not needed, and defragment once etcd has compacted";
        let hint = if percent(self.in_use) < DEFRAGMENTED_PERCENT {
            "Run `etcdctl defrag` on one member at a time".into()
        } else if quota < LARGEST_QUOTA {
            format!(
                "Too little is free to defragment. Raise --quota-backend-bytes on each member, up to 8 GiB; or {find}"
            )
        } else {
            format!("Too little is free to defragment, and etcd advises no larger quota, so {find}")
        };
        Some(Fault::new(Reason::NearQuota, message, hint).cluster_wide())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_begins_at_80_percent_and_ends_below_78() {
        let size = |mib: u64| Size { total: mib << 20, in_use: 10 << 20, quota: Some(100 << 20) };
        for (mib, is_raised, warns) in
            [(79, false, false), (80, false, true), (78, true, true), (77, true, false)]
        {
            assert_eq!(size(mib).fault(is_raised).is_some(), warns, "{mib}");
        }
        assert_eq!(
            size(96).fault(false).unwrap().message,
            "the database is at 96% of its quota, 96 MiB of 100 MiB; a defragmentation would free 86 MiB"
        );
        assert_eq!(Size { quota: None, ..size(1536) }.summary(), "1.5 GiB");
    }

    #[test]
    fn the_hint_is_a_step_that_would_make_room() {
        for (gib, percent_in_use, start) in [
            (2, 40, "Run `etcdctl defrag`"),
            (2, 76, "Too little is free to defragment. Raise --quota-backend-bytes"),
            (8, 80, "Too little is free to defragment, and etcd advises no larger quota"),
        ] {
            let quota = gib << 30;
            let size =
                Size { total: quota * 81 / 100, in_use: quota * percent_in_use / 100, quota: Some(quota) };
            assert!(size.fault(false).unwrap().hint.starts_with(start), "{start}");
        }
    }
}
