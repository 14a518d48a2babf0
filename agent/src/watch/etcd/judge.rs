//! An etcd member's condition.

use super::cluster::Cluster;
use crate::health::{Reason, Verdict};
use crate::remote::Error;
use crate::remote::etcd::encryption::Tally;
use crate::token::CallError;

/// What a member that serves reads has shown.
pub struct Seen {
    pub cluster: Cluster,
    pub expected: Expected,
    pub alarms: Vec<String>,
    /// Where there is an encryption config.
    pub tally: Option<Result<Tally, Error>>,
}

pub enum Expected {
    Pinned(String),
    FirstSeen(Cluster),
    /// The first one seen cannot be read back, for this reason.
    Forgotten(String),
}

impl Expected {
    pub fn admits(&self, cluster: &Cluster) -> Result<bool, Verdict> {
        let unknown = |why: String, hint| Verdict::new(Reason::CheckFailed, why, hint);
        match self {
            Self::Pinned(pin) => cluster.is(pin).ok_or_else(|| {
                unknown(format!("{cluster} cannot be compared with the pin {pin}"), "Pin etcd's id instead")
            }),
            Self::FirstSeen(first) => Ok(cluster.continues(first)),
            Self::Forgotten(why) => Err(unknown(
                format!("etcd holds {cluster}, but the first one seen is not known: {why}"),
                "Check the disk under state_dir; `hostkeel accept` stores it anew",
            )),
        }
    }
}

pub fn unhealthy(why: &str, alarms: &[String]) -> Verdict {
    let alarms: String = alarms.iter().map(|alarm| format!("; the alarm {alarm} is raised")).collect();
    let hint = "Read this member's log, and check its disk, its certificates and the other members";
    Verdict::new(Reason::Unhealthy, format!("{why}{alarms}"), hint)
}

pub fn judge(name: &str, Seen { cluster, expected, alarms, tally }: &Seen) -> Verdict {
    let admitted = expected.admits(cluster);
    let (basis, wanted, remedy) = match expected {
        Expected::Pinned(pin) => {
            ("the pin in the config", pin.clone(), "change `cluster` in the config".into())
        }
        Expected::FirstSeen(first) => (
            "the first one seen on this host",
            first.to_string(),
            format!("run `hostkeel accept etcd:{name}`"),
        ),
        Expected::Forgotten(_) => Default::default(),
    };
    if admitted == Ok(false) {
        return Verdict::new(
            Reason::WrongCluster,
            format!("etcd holds {cluster}, but {basis} is {wanted}"),
            format!("Check which volume is mounted and which backup was restored; if it is right, {remedy}"),
        );
    }
    let counted = match tally {
        Some(Ok(tally)) if !tally.is_sound() => {
            let message = tally.unknown_keys().or(tally.wrong_keys()).unwrap_or_default();
            return Verdict::new(Reason::UnknownEncryptionKey, message, "Put that key back into the config");
        }
        Some(Ok(tally)) => Ok(format!("; no key is missing for its {}", secrets(tally.secrets))),
        Some(Err(error)) => {
            Err(CallError::from(error.clone()).check_failed("Check encryption_config, and etcd's log"))
        }
        None => Ok(String::new()),
    };
    if !alarms.is_empty() {
        return Verdict::new(
            Reason::Alarm,
            format!("etcd has raised the alarm {}", alarms.join(", and ")),
            "For NOSPACE, compact and defragment; for CORRUPT, replace that member; then `etcdctl alarm disarm`",
        );
    }
    match admitted.and(counted) {
        Ok(counted) => Verdict::ok(format!("holds {cluster}, which matches {basis}{counted}")),
        Err(unknown) => unknown,
    }
}

fn secrets(count: usize) -> String {
    format!("{count} secret{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Reason::{Alarm, CheckFailed, UnknownEncryptionKey, WrongCluster};
    use crate::remote::etcd::encryption::Keys;
    use crate::watch::etcd::cluster::tests::cluster;

    #[test]
    fn the_first_listed_fault_wins_and_a_fault_beats_a_doubt() {
        let pin = |uid: &str| Expected::Pinned(uid.into());
        let first = |uid| Expected::FirstSeen(cluster("1", uid));
        let forgotten = || Expected::Forgotten("damaged".into());
        let lacking = || {
            let (keys, mut tally) = (Keys::parse("e".as_ref(), "resources: []").unwrap(), Tally::default());
            tally.add(&keys, b"/registry/secrets/a", b"k8s:enc:aescbc:v1:old:");
            Some(Ok(tally))
        };
        let unread = || Some(Err(Error::Failed("broken".into())));
        for (expected, has_alarm, tally, reason, words) in [
            (pin("a-a"), false, None, Reason::Ok, "matches the pin"),
            (first("a-a"), false, Some(Ok(Tally::default())), Reason::Ok, "matches the first one seen"),
            (pin("b-b"), true, lacking(), WrongCluster, "the pin in the config is b-b"),
            (first("b-b"), false, None, WrongCluster, "this host is cluster b-b"),
            (
                forgotten(),
                true,
                lacking(),
                UnknownEncryptionKey,
                "aescbc:old for 1 secret; it has [identity]",
            ),
            (forgotten(), true, unread(), Alarm, "NOSPACE"),
            (forgotten(), false, None, CheckFailed, "damaged"),
            (pin("a-a"), false, unread(), CheckFailed, "broken"),
        ] {
            let alarms = has_alarm.then(|| "NOSPACE".into()).into_iter().collect();
            let verdict = judge("main", &Seen { cluster: cluster("1", "a-a"), expected, alarms, tally });
            assert!(verdict.reason == reason && verdict.message.contains(words), "{words}: {verdict:?}");
        }
    }
}
