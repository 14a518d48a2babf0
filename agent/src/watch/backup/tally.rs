//! All that is kept of a listing, however long it is.

use glob::Pattern;
use jiff::{SignedDuration, Timestamp};

use super::{age, names};
use crate::remote::Error;
use crate::remote::objects::{Object, Store};

/// How far back the search for a good backup goes, the newest included.
pub const MAX_CANDIDATES: usize = 10;

/// Covers a backup that lands while we list, and a file server whose clock is a little ahead.
const MAX_AHEAD: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Default)]
pub struct Tally {
    /// Of the objects that count.
    pub(super) all: Newest,
    /// Of those that stand for a full snapshot.
    pub(super) full: Newest,
    /// Of etcd-manager's snapshots, which `match` usually leaves out.
    pub(super) manager_data: Newest,
    /// Of those that would count if they were not empty.
    pub(super) empty_objects: Newest,
    /// The object that was verified last, if it is still there.
    pub verified: Option<Object>,
    /// How many objects did not count, by cause.
    pub control: u64,
    pub unmatched: u64,
    pub notes: u64,
    pub unfinished: u64,
    pub undated: u64,
    pub future: u64,
    pub empty: u64,
}

/// The newest few objects, newest first.
#[derive(Debug, Default)]
pub(super) struct Newest(Vec<Object>);

impl Newest {
    /// A backup of etcd-manager takes two places.
    const LENGTH: usize = 2 * MAX_CANDIDATES;

    fn add(&mut self, object: &Object) {
        // A store's times can be whole seconds. Names usually hold the time too.
        let place =
            self.0.partition_point(|other| (other.modified, &other.name) > (object.modified, &object.name));
        if place < Self::LENGTH {
            self.0.truncate(Self::LENGTH - 1);
            self.0.insert(place, object.clone());
        }
    }
}

impl Tally {
    pub async fn of(
        store: &Store<'_>,
        pattern: Option<&Pattern>,
        verified: Option<&str>,
    ) -> Result<Self, Error> {
        let (mut tally, now) = (Self::default(), Timestamp::now());
        let mut add = |object: &Object| {
            if Some(object.name.as_str()) == verified {
                tally.verified = Some(object.clone());
            }
            tally.add(object, pattern, now);
        };
        store.visit("", &mut add).await?;
        if let Store::Swift(container, prefix) = store {
            for object in std::mem::take(&mut tally.empty_objects).0.into_iter().take(MAX_CANDIDATES) {
                if let Some(size) = container.large_size(&[prefix, object.name.as_str()].concat()).await? {
                    tally.add_large(&Object { size, ..object });
                }
            }
        }
        Ok(tally)
    }

    pub fn add(&mut self, object: &Object, pattern: Option<&Pattern>, now: Timestamp) {
        let is_ahead = object.modified.duration_since(now) > MAX_AHEAD;
        let object = &age::by_best_evidence(object.clone());
        if names::is_manager_data(&object.name) {
            self.manager_data.add(object);
        }
        if names::is_control(&object.name) {
            self.control += 1;
        } else if !names::matches(pattern, &object.name) {
            self.unmatched += 1;
        } else if names::is_unfinished(pattern, &object.name) {
            self.unfinished += 1;
        } else if object.modified < Timestamp::UNIX_EPOCH - MAX_AHEAD {
            self.undated += 1;
        } else if is_ahead {
            // It would look fresh until that time had come.
            self.future += 1;
        } else if names::is_note(&object.name, object.size) && !names::is_asked_for(pattern, &object.name) {
            self.notes += 1;
        } else if object.size == 0 {
            self.empty += 1;
            self.empty_objects.add(object);
        } else {
            self.count(object);
        }
    }

    fn count(&mut self, object: &Object) {
        self.all.add(object);
        if !names::is_delta(&object.name) && !names::is_note(&object.name, object.size) {
            self.full.add(object);
        }
    }

    /// Counts a manifest that was listed as empty, in place of the segments below it.
    fn add_large(&mut self, manifest: &Object) {
        let folder = format!("{}/", manifest.name);
        for list in [&mut self.all, &mut self.full] {
            list.0.retain(|object| !object.name.starts_with(&folder));
        }
        if let Some(verified) = self.verified.as_mut().filter(|verified| verified.name == manifest.name) {
            verified.size = manifest.size;
        }
        self.empty -= 1;
        self.count(manifest);
    }

    /// For an object that only its content shows to be a note.
    pub fn remove_note(&mut self, note: &Object) {
        for list in [&mut self.all, &mut self.full] {
            list.0.retain(|object| object.name != note.name);
        }
        self.notes += 1;
    }

    /// The newest full backups, each with the object whose first bytes tell what it is.
    pub fn first_bytes_to_read(&self) -> Vec<(Object, Object)> {
        let with_data = |backup: &Object| (backup.clone(), self.data_of(backup).unwrap_or(backup).clone());
        self.full.0.iter().take(MAX_CANDIDATES).map(with_data).collect()
    }

    /// It is empty only if it is a large object with no segments.
    pub fn newest(&self) -> Option<&Object> {
        self.all.0.first()
    }

    /// The object that holds a backup's data, if it was listed.
    pub fn data_of<'a>(&'a self, backup: &'a Object) -> Option<&'a Object> {
        match names::manager_data_of(&backup.name) {
            Some(name) => self.manager_data.0.iter().find(|data| data.name == name),
            None => Some(backup),
        }
    }

    /// The objects to verify, newest first. One that should be there and was not listed has the size 0.
    pub fn snapshots(&self) -> Vec<Object> {
        let mut snapshots: Vec<Object> = Vec::new();
        for backup in &self.full.0 {
            let unlisted =
                || Some(Object { name: names::manager_data_of(&backup.name)?, size: 0, ..backup.clone() });
            let data = self.data_of(backup).cloned().or_else(unlisted);
            snapshots.extend(data.filter(|data| snapshots.iter().all(|other| other.name != data.name)));
        }
        snapshots.truncate(MAX_CANDIDATES);
        snapshots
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
            ("1601.db", 1, -11_644_473_600, None, false),
            ("new.db.part", 1, 0, Some("*"), false),
            ("new.db.1a2b.partial", 1, 0, None, false),
            ("a/.new.db.Xy12Zq", 1, 0, Some("*/*"), false),
            (".rsync-partial/new.db", 1, 0, None, false),
            (".snapshots/new.db", 1, 0, None, true),
            (".new.db", 1, 0, Some(".*.db"), true),
            ("v2/Full-0-9-17.gz/0000000001", 1, 0, None, false),
            ("daily/20260101", 1, 0, None, true),
            ("backup.log", 1, 0, None, false),
            ("backup.log.2.gz", 1, 0, None, false),
            ("etcd-1.db.sha256", 1, 0, Some("etcd-*"), false),
            ("a/SHA256SUMS", 1, 0, None, false),
            ("a.db.md5sum", 1, 0, None, false),
            ("_SUCCESS", 1, 0, None, false),
            ("a.db.asc", 833, 0, None, false),
            ("a.db.asc", 9000, 0, None, true),
            ("export.json", 1, 0, Some("*.json"), true),
            ("catalog.db.gz", 1, 0, None, true),
        ] {
            let object = Object::new(name.into(), size, Timestamp::from_second(second).ok());
            let mut tally = Tally::default();
            tally.add(
                &object,
                pattern.map(|text| Pattern::new(text).unwrap()).as_ref(),
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(tally.newest().is_some(), counts, "{name}");
        }
    }

    /// Each object is a second newer than the one before.
    fn tally<'a>(names: impl IntoIterator<Item = &'a str>, pattern: &str) -> Tally {
        let (mut tally, pattern) = (Tally::default(), Pattern::new(pattern).unwrap());
        for (second, name) in (0..).zip(names) {
            let object = Object::new(name.into(), 7, Timestamp::from_second(second).ok());
            tally.add(&object, Some(&pattern), Timestamp::MAX);
        }
        tally
    }

    #[test]
    fn each_layout_gives_its_snapshots_by_time_and_not_by_name() {
        let manager = "1/etcd.backup.gz 1/_etcd_backup.meta 2/_etcd_backup.meta 3/etcd.backup.gz";
        for (names, pattern, expected) in [
            ("c a b", "*", "b:7 a:7 c:7"),
            (manager, "*/*.meta", "2/etcd.backup.gz:0 1/etcd.backup.gz:7"),
            (manager, "**", "3/etcd.backup.gz:7 2/etcd.backup.gz:0 1/etcd.backup.gz:7"),
            ("v2/Full-0-5-1.gz v2/Incr-6-9-2.gz", "**", "v2/Full-0-5-1.gz:7"),
            ("a.db a.db.sha256 .metadata/a.db", "**", "a.db:7"),
        ] {
            let snapshots = tally(names.split(' '), pattern).snapshots();
            let found: Vec<_> =
                snapshots.iter().map(|object| format!("{}:{}", object.name, object.size)).collect();
            assert_eq!(found.join(" "), expected);
        }
    }

    #[test]
    fn only_the_newest_few_are_kept() {
        let names: Vec<_> = (0..500).map(|number| number.to_string()).collect();
        let tally = tally(names.iter().map(String::as_str), "*");
        assert_eq!(tally.all.0.len(), Newest::LENGTH);
        assert_eq!(tally.snapshots().last().unwrap().name, "490");
    }
}
