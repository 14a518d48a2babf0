//! Notices that etcd's revision has gone back, as it does when an older snapshot is restored.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::look::Data;
use crate::health::{Reason, Verdict};
use crate::host::store::Store;
use crate::watch::{Context, Mode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Record {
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

#[derive(Default)]
pub struct Revisions {
    last: Option<Record>,
    is_unsaved: bool,
}

fn file_name(name: &str) -> String {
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

impl Revisions {
    /// Call it only with the data of the expected cluster.
    pub async fn observe(&mut self, name: &str, data: &Data, context: &Context) -> Option<Verdict> {
        let (file, accept) = (file_name(name), format!("`hostkeel accept etcd:{name}`"));
        // `accept` writes the file, so it is read again for as long as there is a fault.
        if self.last.is_none()
            || !self.is_unsaved && Record::next(self.last.as_ref(), data).rollback.is_some()
        {
            match context.store.load(&file).await {
                Ok(stored) => self.last = stored.or(self.last.take()),
                Err(_) if self.last.is_some() => {}
                Err(error) => {
                    let message = format!("the highest revision seen is not known: {error}");
                    let hint = format!("Check the disk under state_dir; {accept} stores it anew");
                    return Some(Verdict::new(Reason::CheckFailed, message, hint));
                }
            }
        }
        let record = Record::next(self.last.as_ref(), data);
        if context.mode == Mode::Run && (self.is_unsaved || self.last.as_ref() != Some(&record)) {
            let saved = context.store.save(&file, &record).await;
            if let (Err(error), false) = (&saved, self.is_unsaved) {
                tracing::warn!("etcd:{name}: cannot store its revision: {error}");
            }
            self.is_unsaved = saved.is_err();
        }
        let Record { highest, rollback, .. } = self.last.insert(record);
        let Rollback { to, seen } = (*rollback)?;
        Some(Verdict::new(
            Reason::RolledBack,
            format!(
                "etcd's revision went back from {highest} to {to}, as seen on {}",
                seen.strftime("%F %R UTC")
            ),
            format!("Later writes are lost; if this restore was meant, run {accept} on each node"),
        ))
    }
}
