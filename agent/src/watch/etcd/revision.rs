//! Notices that etcd's revision has gone back, as it does when an older snapshot is restored.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::member::Data;
use crate::health::{Fault, Reason};
use crate::host::store::Store;
use crate::watch::Stored;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    cluster: Cluster,
    highest: u64,
    /// It stays until `accept`, even when new writes have passed `highest`.
    rollback: Option<Rollback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Rollback {
    to: u64,
    seen: Timestamp,
}

pub fn file_name(name: &str) -> String {
    format!("revision-etcd-{name}")
}

pub async fn accept(name: &str, data: &Data, store: &Store) -> io::Result<()> {
    store.save(&file_name(name), &Record::next(None, data)).await
}

impl Record {
    fn next(last: Option<&Self>, Data { header, cluster }: &Data) -> Self {
        match last.filter(|last| cluster.continues(&last.cluster)) {
            Some(last) if last.rollback.is_some() => last.clone(),
            Some(last) if header.revision < last.highest => Self {
                rollback: Some(Rollback { to: header.revision, seen: Timestamp::now() }),
                ..last.clone()
            },
            Some(last) => {
                Self { cluster: cluster.merged_with(&last.cluster), highest: header.revision, rollback: None }
            }
            None => Self { cluster: cluster.clone(), highest: header.revision, rollback: None },
        }
    }
}

/// Call it only with the data of the expected cluster.
pub fn observe(stored: &Stored<Option<Record>>, data: &Data) -> Result<Record, String> {
    let last = stored.get().map_err(|error| error.to_string())?;
    let record = Record::next(last.as_ref(), data);
    stored.set(Some(record.clone()));
    Ok(record)
}

pub fn judge(name: &str, record: &Result<Record, String>) -> Option<Fault> {
    let accept = format!("`hostkeel accept etcd:{name}`");
    match record {
        Ok(Record { highest, rollback, .. }) => {
            let Rollback { to, seen } = (*rollback)?;
            let seen = seen.strftime("%F %R UTC");
            let message = format!("etcd's revision went back from {highest} to {to}, as seen on {seen}");
            let hint = format!("Later writes are lost; if this restore was meant, run {accept} on each node");
            Some(Fault::new(Reason::RolledBack, message, hint).cluster_wide())
        }
        Err(why) => {
            let message = format!("the highest revision seen is not known: {why}");
            let hint = format!("Check the disk under state_dir; {accept} stores it anew");
            Some(Fault::new(Reason::CheckFailed, message, hint).with_key("revision"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::etcd::Header;
    use crate::watch::etcd::cluster::tests::cluster;

    #[test]
    fn a_rollback_stands_whatever_is_written_later_and_another_cluster_starts_anew() {
        for (looks, expected) in [
            (&[("a-a", 5), ("a-a", 5), ("a-a", 9)][..], None),
            (&[("a-a", 5), ("a-a", 2), ("a-a", 9)], Some(Reason::RolledBack)),
            (&[("a-a", 5), ("b-b", 2)], None),
        ] {
            let record = looks.iter().fold(None, |last, &(uid, revision)| {
                let data =
                    Data { header: Header { revision, ..Header::default() }, cluster: cluster("1", uid) };
                Some(Record::next(last.as_ref(), &data))
            });
            assert_eq!(judge("main", &Ok(record.unwrap())).map(|fault| fault.reason), expected, "{looks:?}");
        }
    }
}
