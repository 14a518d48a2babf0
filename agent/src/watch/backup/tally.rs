//! All that is kept of a listing, however long it is.

use glob::{MatchOptions, Pattern};
use jiff::{SignedDuration, Timestamp};

use crate::remote::objects::Object;

/// As in a shell, `*` stops at a slash and `**/` does not.
const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Covers a backup that lands while we list, and a file server whose clock is a little ahead.
const LATEST: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Default)]
pub struct Tally {
    pub newest: Option<Object>,
    /// How many objects did not count, by cause.
    pub control: u64,
    pub unmatched: u64,
    pub empty: u64,
    pub future: u64,
}

impl Tally {
    pub fn add(&mut self, object: &Object, pattern: Option<&Pattern>, now: Timestamp) {
        // etcd-manager keeps its commands there, and writes them whether or not backups arrive.
        if object.name.rsplit('/').skip(1).any(|folder| folder == "control") {
            self.control += 1;
        } else if pattern.is_some_and(|pattern| !pattern.matches_with(&object.name, AS_IN_A_SHELL)) {
            self.unmatched += 1;
        } else if object.size == 0 {
            self.empty += 1;
        } else if object.modified.duration_since(now) > LATEST {
            // It would look fresh until that time had come.
            self.future += 1;
        } else if self.newest.as_ref().is_none_or(|newest| newest.modified < object.modified) {
            self.newest = Some(object.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_matching_object_with_content_outside_control_counts() {
        let meta = Some("*/_etcd_backup.meta");
        for (name, size, second, pattern, counts) in [
            ("2026/_etcd_backup.meta", 1, 0, meta, true),
            ("2026/etcd.backup.gz", 1, 0, meta, false),
            ("events/2026/_etcd_backup.meta", 1, 0, meta, false),
            ("events/2026/_etcd_backup.meta", 1, 0, Some("**/*.meta"), true),
            ("control/_etcd_backup.meta", 1, 0, meta, false),
            ("main/control/etcd-cluster-spec", 1, 0, None, false),
            ("control-plane/control", 1, 0, None, true),
            ("empty.db", 0, 0, None, false),
            ("just-landed.db", 1, 60, None, true),
            ("tomorrow.db", 1, 86400, None, false),
        ] {
            let object =
                Object { name: name.into(), size, modified: Timestamp::from_second(second).unwrap() };
            let mut tally = Tally::default();
            tally.add(
                &object,
                pattern.map(|text| Pattern::new(text).unwrap()).as_ref(),
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(tally.newest.is_some(), counts, "{name}");
        }
    }

    #[test]
    fn the_newest_is_by_time_and_not_by_name() {
        let mut tally = Tally::default();
        for (name, second) in [("a", -30), ("b", -10), ("c", -20)] {
            let modified = Timestamp::from_second(second).unwrap();
            tally.add(&Object { name: name.into(), size: 1, modified }, None, Timestamp::UNIX_EPOCH);
        }
        assert_eq!(tally.newest.unwrap().name, "b");
    }
}
