//! `[etcd.NAME]`: the health of the local member, and whose data it holds.

mod census;
pub(crate) mod cluster;
pub mod config;
mod judge;

use std::rc::Rc;

use crate::remote::etcd::encryption::Keys;
use census::Census;
use cluster::{Cluster, KUBE_SYSTEM};
use judge::{Expected, Seen, judge, unhealthy};

use super::{Context, Mode, Watcher};
use crate::health::{Reporter, Verdict};
use crate::host::changes::Subscription;
use crate::host::store::Store;
use crate::remote::etcd::{Client, Header};
use crate::remote::{self, tls};
use crate::token::CallError;
use crate::watch::etcd::config::Etcd;

pub(super) struct EtcdWatcher {
    config: Etcd,
    context: Rc<Context>,
    files: Subscription,
    first_seen: Option<Cluster>,
    census: Census,
}

struct Member {
    client: Client,
    header: Header,
    alarms: Vec<String>,
    cluster: Cluster,
}

/// Takes the cluster that is there now as the right one, and says which that is.
pub async fn accept(name: &str, config: &Etcd, store: &Store) -> Result<String, String> {
    let Member { cluster, .. } = ask(config).await.map_err(|verdict| verdict.message)?;
    if config.cluster.as_ref().is_some_and(|pin| cluster.is(pin) != Some(true)) {
        return Err(format!("etcd holds {cluster}, but [etcd.{name}] pins another; change `cluster` there"));
    }
    store.save(&file_name(name), &cluster).await.map_err(|error| format!("cannot store it: {error}"))?;
    Ok(cluster.to_string())
}

/// The cluster that a section stands for.
#[allow(dead_code)]
pub struct Owner {
    /// Of `kube-system`, in lower case.
    pub uid: String,
    /// Where that comes from, as in "the pin of [etcd.main]".
    pub basis: String,
    /// Absent while the member is down, or holds another cluster's data.
    pub revision: Option<u64>,
}

/// Goes by the pin, else by the first cluster seen, else by the member. `None` if none gives a UID.
#[allow(dead_code)]
pub async fn owner(name: &str, config: &Etcd, store: &Store) -> Option<Owner> {
    let live = ask(config).await.ok();
    let live_uid = live.as_ref().and_then(|member| member.cluster.uid());
    let stored = store.load::<Cluster>(&file_name(name)).await.ok().flatten();
    let fits_pin =
        |cluster: &&Cluster| config.cluster.as_ref().is_none_or(|pin| cluster.is(pin) == Some(true));
    let candidates = [
        (config.cluster.as_deref().filter(|pin| pin.contains('-')), "the pin of"),
        (stored.iter().find(fits_pin).and_then(Cluster::uid), "the first cluster seen by"),
        (live.iter().map(|member| &member.cluster).find(fits_pin).and_then(Cluster::uid), "the member of"),
    ];
    let (uid, basis) = candidates.into_iter().find_map(|(uid, basis)| Some((uid?, basis)))?;
    let revision = live.as_ref().filter(|_| live_uid == Some(uid)).map(|member| member.header.revision);
    Some(Owner { uid: uid.into(), basis: format!("{basis} [etcd.{name}]"), revision })
}

/// Reads the files that the section names, and so blocks.
pub fn validate(config: &Etcd) -> Result<(), remote::Error> {
    tls::load(&config.tls)?;
    config.encryption_config.as_deref().map(Keys::read).transpose().map(drop)
}

fn file_name(name: &str) -> String {
    format!("etcd-{name}")
}

async fn ask(config: &Etcd) -> Result<Member, Verdict> {
    let unusable = |error| CallError::from(error).check_failed("Check ca, cert and key");
    let client = Client::local(config).await.map_err(unusable)?;
    let status = client.status().await.map_err(|error| unhealthy(&error.to_string(), &[]))?;
    let alarms = status.alarms();
    if !status.has_leader() {
        return Err(unhealthy(
            "the member has no leader, so it is cut off or the cluster has no quorum",
            &alarms,
        ));
    }
    let read = client.get(KUBE_SYSTEM).await.and_then(|reply| Ok((reply.header, Cluster::read(&reply)?)));
    let (header, cluster) =
        read.map_err(|error| unhealthy(&format!("the member serves no read: {error}"), &alarms))?;
    Ok(Member { client, header, alarms, cluster })
}

impl EtcdWatcher {
    pub fn new(config: Etcd, context: Rc<Context>) -> Self {
        let files = config.tls.files().into_iter().chain(config.encryption_config.clone());
        Self {
            files: context.changes.watch(files.collect()),
            config,
            context,
            first_seen: None,
            census: Census::default(),
        }
    }

    async fn look(&mut self, name: &str) -> Result<Seen, Verdict> {
        let Member { client, header, alarms, cluster } = ask(&self.config).await?;
        let expected = match &self.config.cluster {
            Some(pin) => Expected::Pinned(pin.clone()),
            None => self.recall(name, &cluster).await,
        };
        let mut tally = None;
        if let Some(path) = &self.config.encryption_config
            && expected.admits(&cluster) != Ok(false)
        {
            tally = Some(self.census.update(path, &client, header).await);
        }
        Ok(Seen { cluster, expected, alarms, tally })
    }

    /// The disk is read only while there is a difference, which `accept` may have ended.
    async fn recall(&mut self, name: &str, cluster: &Cluster) -> Expected {
        let (store, file) = (&self.context.store, file_name(name));
        if self.first_seen.as_ref() == Some(cluster) {
            return Expected::FirstSeen(cluster.clone());
        }
        let stored = match store.load::<Cluster>(&file).await {
            Ok(stored) => stored.or(self.first_seen.take()),
            Err(_) if self.first_seen.is_some() => self.first_seen.take(),
            Err(error) => return Expected::Forgotten(error.to_string()),
        };
        let first = match &stored {
            Some(first) if cluster.continues(first) => cluster.merged_with(first),
            Some(first) => first.clone(),
            None => cluster.clone(),
        };
        if self.context.mode == Mode::Run
            && stored.as_ref() != Some(&first)
            && let Err(error) = store.save(&file, &first).await
        {
            tracing::warn!("etcd:{name}: cannot store which cluster it holds: {error}");
        }
        Expected::FirstSeen(self.first_seen.insert(first).clone())
    }
}

impl Watcher for EtcdWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let name = reporter.subject().name();
        let began = crate::host::clock::Uptime::now();
        let verdict = self.look(name).await.map_or_else(|verdict| verdict, |seen| judge(name, &seen));
        reporter.post(
            super::planned_restart::excuse_etcd(verdict, &self.config, &self.context.store, began).await,
        );
    }

    async fn wait(&mut self) {
        let _ = tokio::time::timeout(self.config.every, self.files.changed()).await;
    }
}
