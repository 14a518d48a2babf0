//! Finds out whose pages these are.

use std::cell::RefCell;

use super::alert::Origin;
use crate::host;
use crate::host::store::Store;
use crate::watch::Config;
use crate::watch::etcd::cluster::Cluster;
use crate::watch::etcd::config::Etcd;

/// As much of kube-system's UID as comes before its first dash.
const UID_LENGTH: usize = 8;

#[derive(Default)]
pub struct OriginSource {
    configured: Origin,
    /// The name of each `[etcd]`, and its pin.
    etcds: Vec<(String, Option<String>)>,
    /// The disk may fail later.
    last_uid: RefCell<Option<String>>,
}

impl OriginSource {
    /// Keeps what `earlier` has found.
    pub fn new(config: &Config, earlier: Option<&Self>) -> Self {
        let cluster = config.cluster_name.clone().unwrap_or_default();
        Self {
            configured: Origin { host: String::new(), cluster, labels: config.labels.clone() },
            etcds: config.all::<Etcd>().map(|(name, etcd)| (name.into(), etcd.cluster.clone())).collect(),
            last_uid: earlier.map(|earlier| earlier.last_uid.clone()).unwrap_or_default(),
        }
    }

    pub fn has_etcd(&self) -> bool {
        !self.etcds.is_empty()
    }

    pub async fn get(&self, store: &Store) -> Origin {
        let mut origin = Origin { host: host::name(), ..self.configured.clone() };
        if origin.cluster.is_empty() {
            if let Some(uid) = self.uid(store).await {
                self.last_uid.replace(Some(uid));
            }
            origin.cluster =
                self.last_uid.borrow().iter().flat_map(|uid| uid.chars()).take(UID_LENGTH).collect();
        }
        origin
    }

    async fn uid(&self, store: &Store) -> Option<String> {
        for (name, _) in self.etcds.iter().filter(|(_, pin)| pin.is_none()) {
            let first_seen = store.load::<Cluster>(&format!("etcd-{name}")).await.ok().flatten();
            if let Some(uid) = first_seen.as_ref().and_then(Cluster::uid) {
                return Some(uid.into());
            }
        }
        // A pin that is etcd's own id has no dash, and clusters can share one.
        self.etcds.iter().filter_map(|(_, pin)| pin.clone()).find(|pin| pin.contains('-'))
    }
}
