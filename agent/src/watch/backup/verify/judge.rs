//! What a finding means.

use std::path::Path;
use std::sync::Arc;

use super::fetch::Finding;
use crate::health::{Reason, Verdict};
use crate::host::store::Store;
use crate::remote;
use crate::remote::etcd::encryption::Keys;
use crate::watch::backup::snapshot::{Contents, KubeSystem};
use crate::watch::etcd::config::Etcd;
use crate::watch::etcd::{self, Owner};

/// What a backup is compared with.
#[derive(Default)]
pub struct Expected {
    /// The name of the etcd section.
    pub section: Option<String>,
    pub owner: Option<Owner>,
    pub keys: Option<Result<Arc<Keys>, remote::Error>>,
}

impl Expected {
    pub async fn of(section: Option<(&str, &Etcd)>, store: &Store) -> Self {
        let Some((name, config)) = section else { return Self::default() };
        let load = async |path: &Path| Keys::load(path).await.map(Arc::new);
        let keys = match &config.encryption_config {
            Some(path) => Some(load(path).await),
            None => None,
        };
        Self { section: Some(name.into()), owner: etcd::owner(name, config, store).await, keys }
    }

    pub fn keys(&self) -> Option<&Arc<Keys>> {
        self.keys.as_ref()?.as_ref().ok()
    }

    /// Whether a restore from it would fail, or would bring the wrong data.
    pub fn is_bad(&self, finding: &Finding) -> bool {
        self.judge("", finding).reason < Reason::CheckFailed
    }

    pub fn is_good(&self, finding: &Finding) -> bool {
        matches!(finding, Finding::Whole(_)) && !self.is_bad(finding)
    }

    /// `backup` names it. The message of an `Ok` does not, and begins with a verb.
    pub fn judge(&self, backup: &str, finding: &Finding) -> Verdict {
        let unknown =
            |why, hint| Verdict::new(Reason::CheckFailed, format!("cannot verify {backup}: {why}"), hint);
        match finding {
            Finding::Corrupt(why) => Verdict::new(
                Reason::Corrupt,
                format!("{backup} cannot be restored: {why}"),
                "Take a new backup, and read the log of the program that wrote this one",
            ),
            Finding::Unsupported(why) => {
                unknown(why, "Check that `match` names only etcd snapshots, or turn `verify` off")
            }
            Finding::Unread(why) => {
                unknown(why, "If this lasts, check that this host may read it, and can reach its store")
            }
            Finding::Whole(contents) => {
                let faults =
                    [self.wrong_owner(backup, contents)].into_iter().chain(self.key_faults(backup, contents));
                Verdict::worst(faults.flatten()).unwrap_or_else(|| Verdict::ok(self.describe(contents)))
            }
        }
    }

    fn wrong_owner(&self, backup: &str, contents: &Contents) -> Option<Verdict> {
        let Owner { uid, basis, .. } = self.owner.as_ref()?;
        let (holds, hint) = match &contents.kube_system {
            KubeSystem::Uid(found) if found != uid => (
                format!("cluster {found}"),
                "Do not restore it. Find out which cluster writes to this store, and check `url` and `etcd`",
            ),
            KubeSystem::Absent => (
                "no Kubernetes cluster (it has no kube-system)".into(),
                "If the cluster is new, its next backup clears this. If not, check which etcd is backed up",
            ),
            KubeSystem::Uid(_) | KubeSystem::Unreadable => return None,
        };
        Some(Verdict::new(
            Reason::WrongCluster,
            format!("{backup} holds {holds}, but {basis} is cluster {uid}"),
            hint,
        ))
    }

    fn key_faults(&self, backup: &str, contents: &Contents) -> [Option<Verdict>; 3] {
        let fault = |reason, why: &Option<String>, hint| {
            why.as_ref().map(|why| {
                Verdict::new(reason, format!("the API server could not read {backup}: {why}"), hint)
            })
        };
        let unreadable = self.keys.as_ref().and_then(|keys| keys.as_ref().err()).map(|error| {
            let message = format!("{backup} is whole, but its keys cannot be checked: {error}");
            let verdict =
                Verdict::new(Reason::CheckFailed, message, "Check `encryption_config` of the etcd section");
            if matches!(error, remote::Error::Absent(_)) { verdict.may_yet_arrive() } else { verdict }
        });
        [
            fault(
                Reason::UnknownEncryptionKey,
                &contents.unknown_keys,
                "Put the key back, or take a new backup",
            ),
            fault(
                Reason::WrongEncryptionKey,
                &contents.wrong_keys,
                "Put the original key back, or take a new backup",
            ),
            unreadable,
        ]
    }

    fn describe(&self, contents: &Contents) -> String {
        let Contents { has_hash, revision, encrypted, .. } = contents;
        let whole =
            if *has_hash { "is whole" } else { "has a whole page tree, but no hash to check its values by" };
        let live = match self.owner.as_ref().and_then(|owner| owner.revision) {
            Some(live) if live < *revision => format!(" (ahead of etcd, which is at {live})"),
            Some(live) => format!(" (etcd is at {live})"),
            None => String::new(),
        };
        let owner = match (&self.owner, &contents.kube_system, &self.section) {
            (Some(_), KubeSystem::Uid(_), _) => "it is this cluster's".into(),
            (Some(_), ..) => "its owner was not checked, since kube-system is encrypted".into(),
            (None, _, Some(name)) => {
                format!("its owner was not checked, since [etcd.{name}] knows no kube-system")
            }
            (None, _, None) => "its owner was not checked".to_owned(),
        };
        let keys = match (encrypted, self.keys()) {
            (0, _) => String::new(),
            (1, Some(_)) => "; the encryption config has the key of its 1 encrypted value".into(),
            (_, Some(_)) => {
                format!("; the encryption config has the keys of its {encrypted} encrypted values")
            }
            (_, None) => "; its encryption keys were not checked".into(),
        };
        format!("{whole}, at revision {revision}{live}; {owner}{keys}")
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn whole(kube_system: KubeSystem) -> Contents {
        let (unknown_keys, wrong_keys) = (None, None);
        Contents {
            size: 1,
            has_hash: true,
            revision: 9,
            kube_system,
            secrets: 0,
            encrypted: 0,
            unknown_keys,
            wrong_keys,
        }
    }

    #[test]
    fn the_owner_is_judged_only_where_both_sides_have_one() {
        let uid = |uid: &str| KubeSystem::Uid(uid.into());
        for (live, found, reason, words) in [
            (Some(Some(12)), uid("a"), Reason::Ok, "revision 9 (etcd is at 12); it is this cluster's"),
            (Some(Some(5)), uid("a"), Reason::Ok, "ahead of etcd"),
            (Some(None), uid("b"), Reason::WrongCluster, "x holds cluster b, but the pin is cluster a"),
            (Some(None), KubeSystem::Absent, Reason::WrongCluster, "no kube-system"),
            (Some(None), KubeSystem::Unreadable, Reason::Ok, "owner was not checked"),
            (None, uid("b"), Reason::Ok, "owner was not checked"),
            (None, KubeSystem::Absent, Reason::Ok, "owner was not checked"),
        ] {
            let owner = live.map(|revision| Owner { uid: "a".into(), basis: "the pin".into(), revision });
            let verdict = Expected { owner, ..Expected::default() }.judge("x", &Finding::Whole(whole(found)));
            assert!(verdict.reason == reason && verdict.message.contains(words), "{verdict:?}");
        }
    }
}
