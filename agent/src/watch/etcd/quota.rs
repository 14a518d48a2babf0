//! The size of the database beside its quota.

use crate::health::{Reason, Verdict};

const WARN_PERCENT: u64 = 80;

/// Lower, so that a size near the limit does not make the warning come and go.
const CLEAR_PERCENT: u64 = 78;

#[derive(Clone, Copy)]
pub struct Size {
    pub total: u64,
    pub in_use: u64,
    pub quota: Option<u64>,
}

impl Size {
    pub fn summary(self) -> String {
        bytes(self.total) + &self.quota.map(|quota| format!(" of {}", bytes(quota))).unwrap_or_default()
    }

    pub fn fault(self, is_raised: bool) -> Option<Verdict> {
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
        let hint = if percent(self.in_use) < CLEAR_PERCENT {
            "Run `etcdctl defrag` on one member at a time"
        } else {
            "Delete objects, then compact and defragment one member at a time; or raise --quota-backend-bytes"
        };
        Some(Verdict::new(Reason::NearQuota, message, hint))
    }
}

fn bytes(count: u64) -> String {
    let (unit, shift) =
        [("GiB", 30), ("MiB", 20)].into_iter().find(|(_, shift)| count >> shift > 0).unwrap_or(("KiB", 10));
    let number = format!("{:.1}", count as f64 / (1u64 << shift) as f64);
    format!("{} {unit}", number.trim_end_matches(".0"))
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
}
