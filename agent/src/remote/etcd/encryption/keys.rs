//! The API server's EncryptionConfiguration, and whether it can read a stored value.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Resource, cipher};
use crate::host::settle;
use crate::remote::Error;
use crate::{input, yaml};

const ENCRYPTED: &[u8] = b"k8s:enc:";

/// The provider that stores a value unencrypted.
const IDENTITY: &str = "identity";

/// Holds the keys themselves, so keep it only while values are being tested.
pub struct Keys {
    rules: Vec<Rule>,
    /// Changes when the file's content does.
    pub fingerprint: Vec<u8>,
}

struct Rule {
    resources: Vec<String>,
    keys: Vec<Key>,
}

struct Key {
    provider: &'static str,
    /// Of the stored format. Only KMS has a second one.
    version: String,
    name: String,
    /// Empty where the config holds none, or none that is base64.
    secret: SecretSlice<u8>,
}

/// Why the API server cannot read a value. A key is named as `PROVIDER:NAME`, or `identity`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unreadable {
    /// The config has no key of that name for the value's resource.
    UnknownKey(String),
    /// It has one, with other bytes than the key that wrote the value.
    WrongKey(String),
}

#[derive(Deserialize)]
struct File {
    resources: Vec<FileRule>,
}

#[derive(Deserialize)]
struct FileRule {
    resources: Vec<String>,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
struct Provider {
    aescbc: Option<KeyList>,
    aesgcm: Option<KeyList>,
    secretbox: Option<KeyList>,
    kms: Option<FileKey>,
    identity: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct KeyList {
    keys: Vec<FileKey>,
}

#[derive(Default, Deserialize)]
struct FileKey {
    name: String,
    secret: Option<String>,
    #[serde(rename = "apiVersion")]
    version: Option<String>,
}

pub fn is_encrypted(head: &[u8]) -> bool {
    head.starts_with(ENCRYPTED)
}

impl Keys {
    /// Reads it on another thread, and waits out an edit that is under way.
    pub async fn load(path: &Path) -> Result<Self, Error> {
        let path = path.to_owned();
        settle::read(vec![path.clone()], move || Self::read(&path)).await
    }

    /// Reads the file, and so blocks.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(path, input::read_secret(path)?.expose())
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let File { resources } = yaml::parse_as(text).map_err(|why| {
            Error::Failed(format!("{}: is not a valid EncryptionConfiguration: {why}", path.display()))
        })?;
        let rule = |FileRule { resources, providers }| Rule {
            resources,
            keys: providers.into_iter().flat_map(Provider::into_keys).collect(),
        };
        let fingerprint = ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref().into();
        Ok(Self { rules: resources.into_iter().map(rule).collect(), fingerprint })
    }

    /// Whether the config has a key, other than `identity`, for this resource.
    pub fn encrypts(&self, resource: Resource) -> bool {
        self.keys_for(resource).0.iter().any(|key| key.provider != IDENTITY)
    }

    /// The names of the keys with which the API server reads this resource.
    pub fn names(&self, resource: Resource) -> Vec<String> {
        let (keys, may_be_unlisted) = self.keys_for(resource);
        keys.iter().map(|key| key.label()).chain(may_be_unlisted.then(|| IDENTITY.into())).collect()
    }

    /// Tests the first [`super::HEAD`] bytes of a stored value. `None` if the API server can read it.
    pub fn test(&self, resource: Resource, head: &[u8]) -> Option<Unreadable> {
        let (keys, may_be_unlisted) = self.keys_for(resource);
        let Some(rest) = head.strip_prefix(ENCRYPTED) else {
            let is_readable = may_be_unlisted || keys.iter().any(|key| key.provider == IDENTITY);
            return (!is_readable).then(|| Unreadable::UnknownKey(IDENTITY.into()));
        };
        let mut parts = rest.splitn(3, |&byte| byte == b':');
        let [provider, version, tail] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let mut wrong = None;
        // The API server tries every key whose name fits.
        for key in keys.iter().filter(|key| key.provider.as_bytes() == provider) {
            let data = tail.strip_prefix(key.name.as_bytes()).and_then(|rest| rest.strip_prefix(b":"));
            match data.map(|data| cipher::opens(key.provider, key.secret.expose_secret(), data)) {
                Some(_) if key.version.as_bytes() != version => {
                    let version = version.get(..2).unwrap_or(version).escape_ascii();
                    wrong.get_or_insert(Unreadable::UnknownKey(format!(
                        "{} with apiVersion {version}",
                        key.label()
                    )));
                }
                Some(Some(true) | None) => return None,
                Some(Some(false)) => wrong = Some(Unreadable::WrongKey(key.label())),
                None => {}
            }
        }
        wrong.or_else(|| Some(Unreadable::UnknownKey(stored_label(provider, tail))))
    }

    /// The keys, and whether no rule may apply, in which case values are stored unencrypted.
    ///
    /// As in the API server, a resource's own name wins over `*.GROUP`, and that over `*.*`. Where
    /// the group is not known, every wildcard that could apply counts.
    fn keys_for(&self, resource: Resource) -> (Vec<&Key>, bool) {
        let keys = |applies: &dyn Fn(&str) -> bool| -> Vec<&Key> {
            let rules = self.rules.iter().filter(|rule| rule.resources.iter().any(|name| applies(name)));
            rules.flat_map(|rule| &rule.keys).collect()
        };
        let by_name = keys(&|name| resource.matches(name, resource.plural));
        if !by_name.is_empty() {
            return (by_name, false);
        }
        let mut by_group = keys(&|name| resource.matches(name, "*"));
        if !by_group.is_empty() && resource.group.is_some() {
            return (by_group, false);
        }
        let for_all = keys(&|name| name == "*.*");
        let may_be_unlisted = for_all.is_empty();
        by_group.extend(for_all);
        (by_group, may_be_unlisted)
    }
}

/// The name of the key that wrote a value. A name may hold colons, as in a time of day, and random
/// bytes follow it. So it ends at the last colon that has only a name's characters before it.
fn stored_label(provider: &[u8], tail: &[u8]) -> String {
    let is_plain = |part: &[u8]| {
        part.len() > 1 && part.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+:".contains(byte))
    };
    let mut parts = tail.split_inclusive(|&byte| byte == b':').take_while(|part| part.ends_with(b":"));
    let first = parts.next().unwrap_or_default();
    let name: Vec<u8> =
        first.iter().chain(parts.take_while(|part| is_plain(part)).flatten()).copied().collect();
    let label = name.strip_suffix(b":").and_then(|name| String::from_utf8([provider, name].join(&b':')).ok());
    label
        .filter(|label| !label.contains(char::is_control))
        .unwrap_or_else(|| "a key whose name is damaged".into())
}

impl Key {
    fn label(&self) -> String {
        if self.provider == IDENTITY { IDENTITY.into() } else { format!("{}:{}", self.provider, self.name) }
    }
}

impl Provider {
    fn into_keys(self) -> impl Iterator<Item = Key> {
        let lists = [("aescbc", self.aescbc), ("aesgcm", self.aesgcm), ("secretbox", self.secretbox)];
        let local = lists.into_iter().flat_map(|(provider, list)| {
            list.into_iter().flat_map(|list| list.keys).map(move |key| (provider, key))
        });
        let others =
            [self.kms.map(|key| ("kms", key)), self.identity.map(|_| (IDENTITY, FileKey::default()))];
        local.chain(others.into_iter().flatten()).map(|(provider, FileKey { name, secret, version })| {
            let base64: String = secret.unwrap_or_default().split_whitespace().collect();
            let version = version.unwrap_or_else(|| "v1".into());
            Key { provider, version, name, secret: BASE64_STANDARD.decode(base64).unwrap_or_default().into() }
        })
    }
}
