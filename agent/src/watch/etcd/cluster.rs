//! Whose data etcd holds.
//!
//! The UID of `kube-system` follows the data. etcd's own id follows from its configuration, so two
//! clusters can share one and a restore can change it: it counts only where there is no UID.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::remote::Error;
use crate::remote::etcd::Range;
use crate::remote::etcd::protobuf::Fields;

pub const KUBE_SYSTEM: &str = "/registry/namespaces/kube-system";

/// etcd's default limit on a value.
const LONGEST_OBJECT: usize = 1536 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// In hex, as etcdctl shows it.
    id: String,
    kube_system: Namespace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Namespace {
    Uid(String),
    Absent,
    /// As under an encryption config for `*.*`.
    Unreadable,
}

impl Cluster {
    /// From the reply to a read of [`KUBE_SYSTEM`].
    pub fn read(reply: &Range) -> Result<Self, Error> {
        let kube_system = match reply.entries.first() {
            Some(entry) => uid(&entry.head(LONGEST_OBJECT)?).map_or(Namespace::Unreadable, Namespace::Uid),
            None => Namespace::Absent,
        };
        Ok(Self { id: format!("{:x}", reply.header.cluster_id), kube_system })
    }

    pub fn uid(&self) -> Option<&str> {
        if let Namespace::Uid(uid) = &self.kube_system { Some(uid) } else { None }
    }

    pub fn name(&self) -> &str {
        self.uid().unwrap_or(&self.id)
    }

    /// Whether this is `earlier`, perhaps restored or filled since.
    pub fn continues(&self, earlier: &Self) -> bool {
        match (&earlier.kube_system, &self.kube_system) {
            (Namespace::Uid(then), Namespace::Uid(now)) => then == now,
            (Namespace::Uid(_) | Namespace::Unreadable, Namespace::Absent) => false,
            _ => self.id == earlier.id,
        }
    }

    /// What to remember of both. A UID that can no longer be read is still worth keeping.
    pub fn merged_with(&self, earlier: &Self) -> Self {
        let is_sealed_since =
            self.kube_system == Namespace::Unreadable && earlier.kube_system != Namespace::Absent;
        if is_sealed_since { earlier } else { self }.clone()
    }

    /// `None` if the pin is a UID, and the stored one cannot be read.
    pub fn is(&self, pin: &str) -> Option<bool> {
        // The gateway and `etcdctl -w json` show the id in decimal.
        let ids = [u64::from_str_radix(pin, 16), pin.parse()];
        let is_id = ids.into_iter().flatten().any(|id| format!("{id:x}") == self.id);
        match &self.kube_system {
            Namespace::Uid(uid) => Some(is_id || uid == pin),
            Namespace::Unreadable if pin.contains('-') => None,
            _ => Some(is_id),
        }
    }
}

impl Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kube_system {
            Namespace::Uid(uid) => write!(f, "cluster {uid} (the UID of kube-system)"),
            Namespace::Absent => write!(f, "cluster {} (etcd's id; there is no kube-system)", self.id),
            Namespace::Unreadable => write!(f, "cluster {} (etcd's id; kube-system is unreadable)", self.id),
        }
    }
}

/// The API server stores an object as protobuf in an envelope, or as JSON. Of protobuf, the start is enough.
pub fn uid(object: &[u8]) -> Option<String> {
    let uid = match object.strip_prefix(b"k8s\0") {
        // Unknown.raw, Namespace.metadata, ObjectMeta.uid
        Some(envelope) => {
            let field = |head, number| Fields::of_head(head, LONGEST_OBJECT).bytes(number);
            let metadata = [2, 1].into_iter().try_fold(envelope, field)?;
            str::from_utf8(Fields::of_head(metadata, metadata.len()).bytes(5)?).ok()?.to_owned()
        }
        None => {
            serde_json::from_slice::<serde_json::Value>(object).ok()?["metadata"]["uid"].as_str()?.to_owned()
        }
    };
    let is_sane = (1..=64).contains(&uid.len()) && uid.bytes().all(|byte| byte.is_ascii_graphic());
    is_sane.then(|| uid.to_lowercase())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// `uid` may also be `absent` or `sealed`.
    pub fn cluster(id: &str, uid: &str) -> Cluster {
        let kube_system = match uid {
            "absent" => Namespace::Absent,
            "sealed" => Namespace::Unreadable,
            uid => Namespace::Uid(uid.into()),
        };
        Cluster { id: id.into(), kube_system }
    }

    #[test]
    fn the_uid_is_read_from_protobuf_and_json_and_nothing_else() {
        let object = b"k8s\0\x0a\x02v1\x12\x0e\x0a\x0c\x0a\x02ks\x38\x81\x01\x2a\x03A-b";
        assert_eq!(uid(object).unwrap(), "a-b");
        assert_eq!(uid(br#"{"metadata":{"uid":"a-b"}}"#).unwrap(), "a-b");
        assert_eq!(uid(b"k8s:enc:aescbc:v1:key:\x12\x01"), None);
        assert_eq!(uid(b"k8s\0\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f"), None);
        for length in 0..object.len() {
            assert_eq!(uid(&object[..length]), None, "{length}");
        }
    }

    #[test]
    fn the_uid_decides_and_the_id_only_where_there_is_none() {
        for (case, (id, uid), earlier, expected) in [
            ("its own snapshot, restored", ("2", "a-a"), "a-a", true),
            ("a twin's data", ("1", "b-b"), "a-a", false),
            ("wiped", ("1", "absent"), "a-a", false),
            ("encrypted since", ("1", "sealed"), "a-a", true),
            ("the API server's first start", ("1", "a-a"), "absent", true),
            ("another etcd", ("2", "absent"), "absent", false),
        ] {
            assert_eq!(cluster(id, uid).continues(&cluster("1", earlier)), expected, "{case}");
        }
        assert_eq!(cluster("1", "sealed").merged_with(&cluster("1", "a-a")), cluster("1", "a-a"));
        assert_eq!(cluster("1", "a-a").merged_with(&cluster("1", "absent")), cluster("1", "a-a"));
    }

    #[test]
    fn a_pin_is_the_uid_or_the_id_in_either_base() {
        for (uid, pin, expected) in [
            ("a-a", "a-a", Some(true)),
            ("a-a", "b-b", Some(false)),
            ("absent", "0ff", Some(true)),
            ("absent", "255", Some(true)),
            ("absent", "a-a", Some(false)),
            ("sealed", "a-a", None),
        ] {
            assert_eq!(cluster("ff", uid).is(pin), expected, "{uid} {pin}");
        }
    }
}
