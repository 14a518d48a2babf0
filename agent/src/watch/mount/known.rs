//! Remembers which filesystem holds etcd's data, so that another cannot take its place unnoticed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::config::Mount;
use super::section;
use crate::health::{Fault, Reason};
use crate::host::disk::block::Block;
use crate::host::disk::mountinfo::Entry;
use crate::host::disk::{feed, identity};
use crate::host::store::Store;
use crate::host::unblock;

/// What holds one of a section's directories now.
#[derive(Clone, Debug)]
pub struct Filesystem {
    dir: PathBuf,
    description: String,
    /// Absent where it is not on a disk.
    uuid: Option<String>,
}

impl Filesystem {
    /// Gives nothing for a disk whose UUID cannot be read. This blocks.
    pub fn of(dir: &Path, entry: &Entry, block: Option<&Block>) -> Option<Self> {
        let uuid = if entry.is_disk() { Some(identity::uuid(block?)?) } else { None };
        Some(Self { dir: dir.into(), description: entry.describe(), uuid })
    }

    fn describe(&self) -> String {
        let uuid = self.uuid.as_ref().map(|uuid| format!(", UUID={uuid}")).unwrap_or_default();
        format!("{} ({}{uuid})", self.dir.display(), self.description)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownDisks {
    /// By directory, the UUID that was first seen there.
    uuids: BTreeMap<String, String>,
}

pub fn file(name: &str) -> String {
    format!("mount-{name}")
}

impl KnownDisks {
    /// Adds the directories that are new.
    pub fn with(mut self, present: &[Filesystem]) -> Self {
        for Filesystem { dir, uuid, .. } in present {
            if let (Some(uuid), None) = (uuid, self.expected_at(dir)) {
                self.uuids.insert(dir.to_string_lossy().into_owned(), uuid.clone());
            }
        }
        self
    }

    /// A found section names the mount point while the disk is mounted, and else the data's directory inside it.
    fn expected_at(&self, dir: &Path) -> Option<&String> {
        let is_related = |known: &Path| dir.starts_with(known) || known.starts_with(dir);
        self.uuids.iter().find(|(known, _)| is_related(known.as_ref())).map(|(_, uuid)| uuid)
    }

    pub fn fault(&self, name: &str, present: &Filesystem) -> Option<Fault> {
        let expected = self.expected_at(&present.dir).filter(|&uuid| Some(uuid) != present.uuid.as_ref())?;
        let message =
            format!("{} is not the filesystem that held etcd's data, UUID={expected}", present.describe());
        let hint = format!(
            "Stop etcd, and mount UUID={expected} there; if the change is meant, run `hostkeel accept mount:{name}`"
        );
        Some(Fault::new(Reason::WrongDevice, message, hint).with_key(present.dir.display()))
    }
}

/// For `hostkeel accept`: takes the filesystems that are there now as the right ones, and describes them.
pub async fn accept(name: &str, config: &Mount, store: &Store) -> anyhow::Result<String> {
    ensure!(
        section::is_for_etcd(name, config),
        "mount:{name} is not etcd's disk, so there is nothing to accept"
    );
    let config = config.clone();
    let found = unblock(move || feed::read().map(|table| section::find(&config, true, &table))).await?;
    let present = &found.filesystems;
    ensure!(!present.is_empty(), "mount:{name} has no disk to accept; see `hostkeel check mount:{name}`");
    store.save(&file(name), &KnownDisks::default().with(present)).await?;
    Ok(Vec::from_iter(present.iter().map(Filesystem::describe)).join(" and "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(dir: &str, uuid: Option<&str>) -> Filesystem {
        Filesystem { dir: dir.into(), description: "ext4".into(), uuid: uuid.map(Into::into) }
    }

    #[test]
    fn only_another_filesystem_in_the_same_place_is_wrong_and_it_stays_wrong() {
        for (case, first, then, is_wrong) in [
            ("the same", at("/mnt/etcd", Some("a")), at("/mnt/etcd", Some("a")), false),
            ("another disk", at("/mnt/etcd", Some("a")), at("/mnt/etcd", Some("b")), true),
            ("a tmpfs", at("/mnt/etcd", Some("a")), at("/mnt/etcd", None), true),
            ("the root disk beneath", at("/mnt/etcd", Some("a")), at("/mnt/etcd/data", Some("root")), true),
            ("the data has moved", at("/mnt/etcd", Some("a")), at("/mnt/etcd-2", Some("b")), false),
            ("the first disk", at("/mnt/etcd", None), at("/mnt/etcd", Some("a")), false),
        ] {
            let known = KnownDisks::default().with(&[first]).with(std::slice::from_ref(&then));
            assert_eq!(known.fault("etcd", &then).is_some(), is_wrong, "{case}");
        }
    }
}
