//! The results so far, and which backup to verify next.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fetch::Finding;
use super::judge::Expected;
use crate::duration::{HOUR, human};
use crate::health::Findings;
use crate::remote::objects::Object;
use crate::remote::quote;
use crate::watch::backup::age;

/// An older backup's result holds at least this long, so that a search comes to its end.
const MIN_RESULT_LIFE: Duration = HOUR;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub name: String,
    size: u64,
    version: Timestamp,
    pub at: Timestamp,
    /// The fingerprint of the encryption config that it was tested with.
    keys: Option<Vec<u8>>,
    pub finding: Finding,
}

impl Checked {
    pub fn new(object: &Object, keys: Option<Vec<u8>>, finding: Finding, at: Timestamp) -> Self {
        Self { name: object.name.clone(), size: object.size, version: object.version, at, keys, finding }
    }

    pub fn is_of(&self, object: &Object) -> bool {
        (&self.name, self.size, self.version) == (&object.name, object.size, object.version)
    }

    pub fn is_unread(&self) -> bool {
        matches!(self.finding, Finding::Unread(_))
    }

    fn revision(&self) -> Option<u64> {
        if let Finding::Whole(contents) = &self.finding { Some(contents.revision) } else { None }
    }

    /// Very large if the clock has been set back.
    pub fn age(&self, now: Timestamp) -> Duration {
        now.duration_since(self.at).try_into().unwrap_or(Duration::MAX)
    }

    pub fn has_same_keys(&self, expected: &Expected) -> bool {
        match (&self.finding, &expected.keys) {
            (Finding::Whole(_), Some(Ok(keys))) => self.keys.as_ref() == Some(&keys.fingerprint),
            (Finding::Whole(_), None) => self.keys.is_none(),
            // The keys play no part in damage, and a config that cannot be read is no new config.
            _ => true,
        }
    }
}

/// What the agent stores for a section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub store: String,
    /// Of the backup that was the newest then.
    pub latest: Option<Checked>,
    /// Of the backups before it.
    earlier: Vec<Checked>,
    /// When a backup was last found good.
    #[serde(default)]
    pub last_good: Option<Timestamp>,
    /// The highest verified revision that etcd has since left behind, and the time of its backup.
    /// A later backup that is not beyond this revision is a copy.
    #[serde(default)]
    passed: Option<(u64, Timestamp)>,
}

/// One listing, and what its backups are held to.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    /// Newest first. Not empty.
    pub snapshots: &'a [Object],
    /// The object with the latest result's name, if the store still has one.
    pub verified: Option<&'a Object>,
    pub expected: &'a Expected,
    pub every: Duration,
    pub now: Timestamp,
}

/// The search for a good backup, behind a bad one.
pub enum Search<'a> {
    Found(&'a Object),
    Next(&'a Object),
    /// This many are bad, or could not be read.
    Failed {
        bad: usize,
        unread: usize,
    },
}

impl Results {
    pub fn new(store: String) -> Self {
        Self { store, ..Self::default() }
    }

    pub fn record(&mut self, checked: Checked, is_newest: bool) {
        self.earlier.retain(|other| other.name != checked.name);
        if is_newest {
            let name = checked.name.clone();
            self.earlier.extend(self.latest.replace(checked).filter(|before| before.name != name));
        } else {
            self.earlier.push(checked);
        }
    }

    /// Forgets the backups that are gone. An earlier one may be the newest again.
    pub fn follow(&mut self, snapshots: &[Object]) {
        let newest = self.earlier.iter().find(|checked| checked.is_of(&snapshots[0]) && !checked.is_unread());
        if let Some(checked) = newest.cloned() {
            self.record(checked, true);
        }
        self.earlier.retain(|checked| snapshots.iter().any(|object| checked.is_of(object)));
    }

    /// The latest result and its object, unless that object is gone or has been replaced.
    pub fn standing<'a>(&self, look: Look<'a>) -> Option<(&Checked, &'a Object)> {
        let latest = self.latest.as_ref()?;
        Some((latest, look.snapshots.iter().chain(look.verified).find(|object| latest.is_of(object))?))
    }

    /// Notes what must outlast the latest result, if that is good.
    pub fn note_good(&mut self, look: Look) {
        let live = look.expected.owner.as_ref().and_then(|owner| owner.revision);
        // After a restore, the old revisions are given out again.
        self.passed.take_if(|(passed, _)| live.is_some_and(|live| live <= *passed));
        let good = self.standing(look).filter(|(latest, _)| look.expected.is_good(&latest.finding));
        let Some((latest, object)) = good else { return };
        // An idle etcd gives the same snapshot again and again, so only etcd's own revision proves a copy.
        let passed = latest.revision().filter(|revision| Some(*revision) < live);
        self.last_good = Some(latest.at);
        if passed > self.passed.map(|(revision, _)| revision) {
            self.passed = passed.map(|revision| (revision, object.modified));
        }
    }

    /// If the latest backup is a copy of older data: the latest time at which that data can have been taken.
    pub fn original_time(&self, look: Look) -> Option<Timestamp> {
        let (latest, object) = self.standing(look)?;
        let (passed, time) = self.passed?;
        // The times of two listings can differ by a few seconds.
        let is_later = object.modified.duration_since(time).as_secs() > 5;
        (latest.revision()? <= passed && is_later).then_some(time)
    }

    /// Whether the newest backup has to be read. With `is_in_doubt`, it has to unless it has been.
    pub fn is_due(&self, look: Look, is_in_doubt: bool) -> bool {
        let Some((latest, _)) = self.standing(look) else { return true };
        let wants_each =
            is_in_doubt || !look.expected.is_good(&latest.finding) || self.original_time(look).is_some();
        let is_searching = matches!(self.search(look), Some(Search::Next(_)));
        !latest.has_same_keys(look.expected)
            || wants_each && !latest.is_of(&look.snapshots[0])
            || latest.age(look.now) >= look.every && !is_searching
    }

    /// `None` unless the latest result is bad.
    pub fn search<'a>(&self, look: Look<'a>) -> Option<Search<'a>> {
        let latest = self.latest.as_ref().filter(|latest| look.expected.is_bad(&latest.finding))?;
        let (mut bad, mut unread) = (0, 0);
        for object in look.snapshots[1..].iter().filter(|object| !latest.is_of(object)) {
            let holds = |checked: &&Checked| {
                let lifetime =
                    if checked.is_unread() { MIN_RESULT_LIFE } else { look.every.max(MIN_RESULT_LIFE) };
                checked.is_of(object)
                    && checked.has_same_keys(look.expected)
                    && checked.age(look.now) < lifetime
            };
            match self.earlier.iter().find(holds) {
                None => return Some(Search::Next(object)),
                Some(checked) if look.expected.is_good(&checked.finding) => {
                    return Some(Search::Found(object));
                }
                Some(checked) if look.expected.is_bad(&checked.finding) => bad += 1,
                Some(_) => unread += 1,
            }
        }
        Some(Search::Failed { bad, unread })
    }

    /// The latest result, with that of the search.
    pub fn judge(&self, look: Look) -> Option<Findings> {
        let (latest, _) = self.standing(look)?;
        let mut findings = look.expected.judge(&quote(&latest.name, &[]), &latest.finding);
        let search = match self.search(look) {
            None => String::new(),
            Some(Search::Found(object)) => {
                format!(
                    "; the newest good backup is {}, {} old",
                    quote(&object.name, &[]),
                    human(age::since(object.modified, look.now))
                )
            }
            Some(Search::Next(_)) => "; the agent is looking for a good one".into(),
            Some(Search::Failed { bad: 0, unread: 0 }) => "; there is no earlier backup".into(),
            Some(Search::Failed { bad, unread: 0 }) => {
                format!("; no good backup was found among the {bad} before it")
            }
            Some(Search::Failed { bad, unread }) => {
                format!(
                    "; no good backup was found among the {} before it, of which {unread} could not be verified",
                    bad + unread
                )
            }
        };
        if let Some(worst) = findings.faults.first_mut() {
            worst.message += &search;
        }
        Some(findings)
    }
}

#[cfg(test)]
mod tests {
    use super::super::judge::tests::whole;
    use super::*;
    use crate::watch::backup::snapshot::KubeSystem;

    /// Reads what a daemon would, and names it. A backup is good if its name is in lower case.
    fn reads(results: &mut Results, names: &str, hours: i64, is_start: bool) -> String {
        let snapshots: Vec<_> = names.chars().map(|name| Object::new(name.into(), 1, None)).collect();
        let now = Timestamp::from_second(hours * 3600).unwrap();
        let look = Look {
            snapshots: &snapshots,
            verified: None,
            expected: &Expected::default(),
            every: 6 * HOUR,
            now,
        };
        let mut read = String::new();
        loop {
            results.follow(&snapshots);
            let object = match results.search(look) {
                _ if results.is_due(look, is_start) => snapshots[0].clone(),
                Some(Search::Next(object)) => object.clone(),
                _ => return read,
            };
            let is_good = object.name.to_lowercase() == object.name;
            let finding = if is_good {
                Finding::Whole(whole(KubeSystem::Absent))
            } else {
                Finding::Corrupt("cut".into())
            };
            read += &object.name;
            results.record(Checked::new(&object, None, finding, now), object == snapshots[0]);
        }
    }

    #[test]
    fn results_that_the_last_release_stored_open_whole() {
        let stored = r#"{"store": "/store", "latest": {"name": "2.db", "size": 8192, "version": "2026-12-31T11:15:53.045258504Z",
            "at": "2026-12-31T11:15:55.049147209Z", "keys": null,
            "finding": {"corrupt": "it is cut short, at 8192 of 32768 bytes"}}, "earlier": [{"name": "1.db", "size": 32800, "version": "2026-12-31T11:15:52.009258537Z",
            "at": "2026-12-31T11:15:55.054468317Z", "keys": null,
            "finding": {"whole": {"size": 32768, "has_hash": true, "revision": 1, "kube_system": "absent",
            "secrets": 0, "encrypted": 0, "unknown_keys": null, "wrong_keys": null}}}]}"#;
        let results: Results = serde_json::from_str(stored).unwrap();
        assert!(matches!(results.latest.unwrap().finding, Finding::Corrupt(_)));
        assert!(Expected::default().is_good(&results.earlier[0].finding));
    }

    #[test]
    fn a_backup_is_read_only_when_that_can_tell_something_new() {
        let mut results = Results::default();
        for (case, names, hours, is_start, expected) in [
            ("the first start", "ba", 0, true, "b"),
            ("a restart", "ba", 1, true, ""),
            ("a new backup after a good one", "cba", 2, false, ""),
            ("a restart after that", "cba", 2, true, "c"),
            ("verify_every has passed", "FEdcba", 8, false, "FEd"),
            ("a restart while it is bad", "FEdcba", 9, true, ""),
            ("a new backup after a bad one", "GFEdcba", 9, false, "G"),
            ("the bad ones are deleted", "dcba", 9, false, ""),
            ("the clock is set back", "dcba", 3, false, "d"),
            ("the verified one is rotated away", "Hcba", 3, false, "H"),
        ] {
            assert_eq!(reads(&mut results, names, hours, is_start), expected, "{case}");
        }
    }
}
