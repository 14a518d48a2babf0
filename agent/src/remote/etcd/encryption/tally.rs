//! Counts the stored values that the API server cannot read, and says so.

use std::collections::BTreeMap;

use super::{Keys, Resource, Unreadable, is_encrypted};

/// Further pairs of a key and a resource are counted together.
const MAX_GROUPS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub secrets: usize,
    /// Values of any resource.
    pub encrypted: usize,
    unknown: Groups,
    wrong: Groups,
    /// The keys that the config has for the first resource that needs another.
    known: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Groups {
    /// By key and resource.
    counts: BTreeMap<(String, String), usize>,
    others: usize,
}

impl Tally {
    /// Counts one value, by its key in etcd and its first [`super::HEAD`] bytes.
    pub fn add(&mut self, keys: &Keys, key: &[u8], head: &[u8]) {
        let Some(resource) = Resource::of(key) else { return };
        self.secrets += usize::from(resource.prefix == "/registry/secrets/");
        self.encrypted += usize::from(is_encrypted(head));
        if let Some(fault) = keys.test(resource, head) {
            self.add_faults(keys, resource, fault, 1);
        }
    }

    pub fn add_faults(&mut self, keys: &Keys, resource: Resource, fault: Unreadable, count: usize) {
        match fault {
            Unreadable::UnknownKey(name) => {
                if self.unknown.counts.is_empty() {
                    self.known = keys.names(resource);
                }
                self.unknown.add(name, resource, count);
            }
            Unreadable::WrongKey(name) => self.wrong.add(name, resource, count),
        }
    }

    pub fn unreadable(&self) -> usize {
        [&self.unknown, &self.wrong]
            .iter()
            .map(|groups| groups.counts.values().sum::<usize>() + groups.others)
            .sum()
    }

    pub fn is_sound(&self) -> bool {
        self.unknown.counts.is_empty() && self.wrong.counts.is_empty()
    }

    /// The message of UnknownEncryptionKey, if it applies.
    pub fn unknown_keys(&self) -> Option<String> {
        let mut known: Vec<_> = self.known.iter().take(MAX_GROUPS).map(String::as_str).collect();
        known.extend((self.known.len() > known.len()).then_some("…"));
        Some(format!("the encryption config lacks {}; it has [{}]", self.unknown.list()?, known.join(", ")))
    }

    /// The message of WrongEncryptionKey, if it applies.
    pub fn wrong_keys(&self) -> Option<String> {
        Some(format!(
            "a key in the encryption config has other bytes than the one that wrote the data: {}",
            self.wrong.list()?
        ))
    }
}

impl Groups {
    fn add(&mut self, name: String, resource: Resource, count: usize) {
        let mut group = (name, resource.to_string());
        // Now and then the random bytes after a key's name look like more of the name.
        let extends = |long: &(String, String), short: &(String, String)| {
            long.1 == short.1 && long.0.strip_prefix(&short.0).is_some_and(|rest| rest.starts_with(':'))
        };
        if let Some(shorter) = self.counts.keys().find(|other| extends(&group, other)) {
            group = shorter.clone();
        }
        let merged: usize =
            self.counts.extract_if(.., |other, _| extends(other, &group)).map(|(_, count)| count).sum();
        // Secrets matter most, and are counted late.
        let room = if group.1 == "secrets" { MAX_GROUPS + 2 } else { MAX_GROUPS };
        if self.counts.len() < room || self.counts.contains_key(&group) {
            *self.counts.entry(group).or_default() += merged + count;
        } else {
            self.others += count;
        }
    }

    fn list(&self) -> Option<String> {
        let mut parts: Vec<_> = (self.counts.iter())
            .map(|((key, resource), &count)| match resource.strip_suffix('s') {
                Some(singular) if count == 1 && ["secret", "configmap"].contains(&singular) => {
                    format!("{key} for 1 {singular}")
                }
                _ => format!("{key} for {count} {resource}"),
            })
            .collect();
        parts.extend((self.others > 0).then(|| format!("keys for {} more values", self.others)));
        (!parts.is_empty()).then(|| parts.join(", and "))
    }
}
