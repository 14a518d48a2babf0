//! What is kept of each stored revision, and which revisions are live.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::KubeSystem;
use crate::remote::etcd::encryption::{HEAD, Keys, Resource, Tally, Unreadable, is_encrypted};
use crate::remote::etcd::protobuf::{Field, Fields};
use crate::watch::etcd::cluster::{self, KUBE_SYSTEM};

const SECRETS: &str = "/registry/secrets/";

const CLASS_BITS: u32 = 10;

/// Beyond this many, faults get no class of their own.
const MAX_NAMED_FAULTS: usize = 500;

/// A readable, plain value matters only where it has replaced an encrypted one. If the config does not
/// encrypt its resource, that is rare, so such values are recorded only up to this count.
const MAX_PLAIN_RECORDS: usize = 500_000;

/// How many keys [`Values::live`] holds in memory at once.
const KEYS_PER_ROUND: usize = 200_000;

/// An element's key in the bucket `key`.
#[derive(Clone, Copy)]
pub struct Revision {
    pub main: u64,
    is_deletion: bool,
}

impl Revision {
    /// Eight bytes, `_`, eight bytes that count within a transaction, and `t` for a deletion.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (main, rest) = bytes.split_first_chunk()?;
        let is_valid = matches!(rest, [b'_', _, _, _, _, _, _, _, _] | [b'_', _, _, _, _, _, _, _, _, b't']);
        is_valid.then(|| Self { main: u64::from_be_bytes(*main), is_deletion: rest.len() == 10 })
    }
}

/// One revision: a hash of its key, and below that the number of its [`Class`].
#[derive(Clone, Copy)]
pub struct Record(u64);

/// All that matters about a value. A deletion has the default.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    is_secret: bool,
    is_encrypted: bool,
    kube_system: Option<KubeSystem>,
    /// With the prefix of its resource's keys.
    fault: Option<(Unreadable, String)>,
}

pub struct Values<'a> {
    keys: Option<&'a Keys>,
    classes: BTreeMap<Class, u16>,
    hasher: RandomState,
    plain_records: usize,
}

pub struct Live {
    pub kube_system: KubeSystem,
    pub secrets: usize,
    pub encrypted: usize,
    pub faults: Tally,
}

impl<'a> Values<'a> {
    pub fn new(keys: Option<&'a Keys>) -> Self {
        Self { keys, classes: [(Class::default(), 0)].into(), hasher: RandomState::new(), plain_records: 0 }
    }

    /// Adds a record if the revision needs one. `head` begins a KeyValue of `length` bytes, or this is `None`.
    pub fn add(
        &mut self,
        revision: Revision,
        head: &[u8],
        length: u32,
        records: &mut Vec<Record>,
    ) -> Option<()> {
        // `etcdutl snapshot restore --bump-revision` writes one with no key.
        if length == 0 {
            return Some(());
        }
        let (key, value) = key_value(revision, head, length)?;
        let Some(resource) = Resource::of(key) else { return Some(()) };
        let (is_secret, is_kube_system) = (resource.prefix == SECRETS, key == KUBE_SYSTEM.as_bytes());
        let class = if revision.is_deletion {
            Class::default()
        } else {
            let uid = || cluster::uid(value).map_or(KubeSystem::Unreadable, KubeSystem::Uid);
            let fault = self.keys.and_then(|keys| keys.test(resource, &value[..value.len().min(HEAD)]));
            Class {
                is_secret,
                is_encrypted: is_encrypted(value),
                kube_system: is_kube_system.then(uid),
                fault: fault.map(|fault| (fault, resource.prefix.into())),
            }
        };
        let class = self.number(class);
        if class == 0 && !is_secret && !is_kube_system {
            if self.plain_records < MAX_PLAIN_RECORDS {
                self.plain_records += 1;
            } else if !self.keys.is_some_and(|keys| keys.encrypts(resource)) {
                return Some(());
            }
        }
        records.push(Record(self.hasher.hash_one(key) << CLASS_BITS | u64::from(class)));
        Some(())
    }

    fn number(&mut self, mut class: Class) -> u16 {
        if let Some(&number) = self.classes.get(&class) {
            return number;
        }
        if self.classes.len() >= MAX_NAMED_FAULTS {
            let other =
                || (Unreadable::UnknownKey("one of very many keys".into()), "/registry/values/".into());
            class.fault = class.fault.map(|_| other());
        }
        // The rest of the numbers are for the few classes with no UID and no fault of their own.
        if self.classes.len() >= 2 * MAX_NAMED_FAULTS {
            class.kube_system = class.kube_system.map(|_| KubeSystem::Unreadable);
        }
        let next = self.classes.len() as u16;
        *self.classes.entry(class).or_insert(next)
    }

    /// Counts the newest revision of each key. `leaves` go from the newest to the oldest.
    pub fn live<'r>(&self, leaves: impl Iterator<Item = &'r [Record]> + Clone) -> Live {
        let rounds = leaves.clone().map(<[_]>::len).sum::<usize>().div_ceil(KEYS_PER_ROUND) as u64;
        let (mut counts, mut seen) = (vec![0; self.classes.len()], HashSet::new());
        for round in 0..rounds {
            seen.clear();
            for Record(record) in leaves.clone().flat_map(|records| records.iter().rev()) {
                let (key, class) = (record >> CLASS_BITS, record % (1 << CLASS_BITS));
                if key % rounds == round && seen.insert(key) {
                    counts[class as usize] += 1;
                }
            }
        }
        let mut live =
            Live { kube_system: KubeSystem::Absent, secrets: 0, encrypted: 0, faults: Tally::default() };
        let counted = self.classes.iter().map(|(class, &number)| (class, counts[usize::from(number)]));
        for (class, count) in counted.filter(|(_, count)| *count > 0) {
            live.secrets += if class.is_secret { count } else { 0 };
            live.encrypted += if class.is_encrypted { count } else { 0 };
            live.kube_system = class.kube_system.clone().unwrap_or(live.kube_system);
            if let (Some(keys), Some((fault, prefix))) = (self.keys, &class.fault)
                && let Some(resource) = Resource::of(prefix.as_bytes())
            {
                live.faults.add_faults(keys, resource, fault.clone(), count);
            }
        }
        live
    }
}

/// The key and the start of the value, from etcd's `mvccpb.KeyValue`.
fn key_value(revision: Revision, head: &[u8], length: u32) -> Option<(&[u8], &[u8])> {
    let (mut key, mut value, mut modified) = (None, &[][..], None);
    let mut fields = Fields::of_head(head, length as usize);
    for field in &mut fields {
        match field {
            (1, Field::Bytes(bytes)) => key = Some(bytes),
            (3, Field::Number(number)) => modified = Some(number),
            (5, Field::Bytes(bytes)) => value = bytes,
            _ => {}
        }
    }
    // A deletion has only its key. A very long key hides the fields after it.
    let is_same_revision = modified.is_none_or(|modified| modified == revision.main);
    Some((key?, value)).filter(|_| !fields.is_damaged() && is_same_revision)
}
