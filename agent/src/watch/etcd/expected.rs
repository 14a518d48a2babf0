//! Which cluster a section stands for: the pinned one, or else the first one seen.

use anyhow::{Context as _, ensure};

use super::cluster::Cluster;
use super::config::Etcd;
use super::member::Data;
use super::revision;
use crate::health::{Fault, Reason};
use crate::host::store::Store;
use crate::watch::Stored;

pub enum Expected {
    Pinned(String),
    FirstSeen(Cluster),
    /// The first one seen cannot be read back, for this reason.
    Forgotten(String),
}

impl Expected {
    /// `None` if that cannot be told.
    pub fn is_met_by(&self, cluster: &Cluster) -> Option<bool> {
        match self {
            Self::Pinned(pin) => cluster.is(pin),
            Self::FirstSeen(first) => Some(cluster.continues(first)),
            Self::Forgotten(_) => None,
        }
    }

    /// Gives a few words if `cluster` is the expected one.
    pub fn judge(&self, name: &str, cluster: &Cluster) -> Result<String, Fault> {
        let wrong = |wanted: String, remedy: &str| {
            Fault::new(
                Reason::WrongCluster,
                format!("etcd holds {cluster}, but {wanted}"),
                format!(
                    "Check which volume is mounted and which backup was restored; if it is right, {remedy}"
                ),
            )
            .cluster_wide()
        };
        let unknown = |why: String, hint| Fault::new(Reason::CheckFailed, why, hint).with_key("cluster");
        match self {
            Self::Pinned(pin) => match cluster.is(pin) {
                Some(true) => Ok("matches the pin".into()),
                Some(false) => {
                    Err(wrong(format!("the pin in the config is {pin}"), "change `cluster` in the config"))
                }
                None => Err(unknown(
                    format!("{cluster} cannot be compared with the pin {pin}"),
                    "Pin etcd's id instead",
                )),
            },
            Self::FirstSeen(first) if cluster.continues(first) => {
                Ok(format!("cluster {}, the first one seen", cluster.name()))
            }
            Self::FirstSeen(first) => Err(wrong(
                format!("the first one seen on this host is {first}"),
                &format!("run `hostkeel accept etcd:{name}`"),
            )),
            Self::Forgotten(why) => Err(unknown(
                format!("etcd holds {cluster}, but the first one seen is not known: {why}"),
                "Check the disk under state_dir; `hostkeel accept` stores it anew",
            )),
        }
    }
}

/// Remembers `cluster` if it is the first, or tells more about the first.
pub fn first_seen(stored: &Stored<Option<Cluster>>, cluster: &Cluster) -> Expected {
    let first = match stored.get() {
        Ok(Some(first)) if cluster.continues(&first) => cluster.merged_with(&first),
        Ok(Some(first)) => first,
        Ok(None) => cluster.clone(),
        Err(error) => return Expected::Forgotten(error.to_string()),
    };
    stored.set(Some(first.clone()));
    Expected::FirstSeen(first)
}

pub fn file_name(name: &str) -> String {
    format!("etcd-{name}")
}

/// Takes the cluster and the revision that are there now as the right ones, and says which cluster that is.
pub async fn accept(name: &str, config: &Etcd, store: &Store) -> anyhow::Result<String> {
    let data = Data::read(config).await?;
    let cluster = &data.cluster;
    ensure!(
        config.cluster.as_ref().is_none_or(|pin| cluster.is(pin) == Some(true)),
        "etcd holds {cluster}, but [etcd.{name}] pins another; change `cluster` there"
    );
    revision::accept(name, &data, store).await.context("cannot store its revision")?;
    store.save(&file_name(name), cluster).await.context("cannot store which cluster it is")?;
    Ok(format!("{cluster} at revision {} or later", data.header.revision))
}

/// The cluster that a section stands for.
pub struct Owner {
    /// Of `kube-system`, in lower case.
    pub uid: String,
    /// Where that comes from, as in "the pin of [etcd.main]".
    pub basis: String,
    /// Absent while the member is down, or holds another cluster's data.
    pub revision: Option<u64>,
}

/// Goes by the pin, else by the first cluster seen, else by the member. `None` if none gives a UID.
pub async fn owner(name: &str, config: &Etcd, store: &Store) -> Option<Owner> {
    let live = Data::read(config).await.ok();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::etcd::cluster::tests::cluster;

    #[test]
    fn another_cluster_is_a_fault_and_a_forgotten_one_is_a_doubt() {
        for (expected, reason, words) in [
            (Expected::Pinned("a-a".into()), Reason::Ok, "matches the pin"),
            (Expected::FirstSeen(cluster("1", "a-a")), Reason::Ok, "a-a, the first one seen"),
            (Expected::Pinned("b-b".into()), Reason::WrongCluster, "the pin in the config is b-b"),
            (Expected::FirstSeen(cluster("1", "b-b")), Reason::WrongCluster, "this host is cluster b-b"),
            (Expected::Forgotten("damaged".into()), Reason::CheckFailed, "damaged"),
        ] {
            let (found, message) = match expected.judge("main", &cluster("1", "a-a")) {
                Ok(summary) => (Reason::Ok, summary),
                Err(fault) => (fault.reason, fault.message),
            };
            assert!(found == reason && message.contains(words), "{words}: {message}");
        }
    }
}
