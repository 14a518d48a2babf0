//! What is kept of an object once it has been compared with its section. It holds no value of a key.

use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::config::{Object, ObjectKind};
use super::source::Sources;
use crate::remote::kubernetes::MANAGER_PREFIX;
use crate::remote::kubernetes::object::{self, ManagedFields, Owner};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    /// Empty for an object that may be in any namespace, and is in none.
    pub namespace: String,
    pub name: String,
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Default)]
pub struct Found {
    pub uid: String,
    pub version: String,
    pub created: Option<Timestamp>,
    pub is_being_deleted: bool,
    pub owners: Vec<Owner>,
    pub flaws: Vec<Flaw>,
    /// The last program to write it, agents aside.
    pub last_writer: Option<String>,
}

#[derive(Clone)]
pub struct Flaw {
    /// Completes a sentence about the object.
    pub text: String,
    pub fix: Option<Fix>,
    /// The program that set the wrong value.
    pub writer: Option<String>,
}

/// The field that a repair would write.
#[derive(Clone)]
pub enum Fix {
    Label(String),
    Key(String),
}

impl Found {
    pub fn compare(config: &Object, sources: &Sources, object: object::Object) -> Self {
        let flaws = label_flaws(config, &object).chain(key_flaws(config, sources, &object)).collect();
        let metadata = object.metadata;
        let others =
            metadata.managed_fields.into_iter().filter(|fields| !fields.manager.starts_with(MANAGER_PREFIX));
        Self {
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp,
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            owners: metadata.owner_references,
            flaws,
            last_writer: others.max_by_key(|fields| fields.time).map(|fields| fields.manager),
        }
    }

    pub fn describe_flaws(&self) -> String {
        self.flaws.iter().map(|flaw| flaw.text.as_str()).collect::<Vec<_>>().join(", and ")
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let owner = |owner: &Owner| {
            160 + owner.api_version.len() + owner.kind.len() + owner.name.len() + owner.uid.len()
        };
        let flaw = |flaw: &Flaw| 160 + flaw.text.len() + flaw.writer.as_deref().map_or(0, str::len);
        let texts = self.uid.len() + self.version.len() + self.last_writer.as_deref().map_or(0, str::len);
        256 + texts + self.owners.iter().map(owner).chain(self.flaws.iter().map(flaw)).sum::<usize>()
    }
}

fn label_flaws(config: &Object, object: &object::Object) -> impl Iterator<Item = Flaw> {
    config.labels.iter().filter_map(|(label, wanted)| {
        let text = match (object.metadata.labels.get(label), wanted) {
            (None, _) => format!("lacks the label {label}"),
            (Some(value), Some(wanted)) if value != wanted => {
                format!("has another value than {wanted} in the label {label}")
            }
            (Some(_), _) => return None,
        };
        let fix = wanted.is_some().then(|| Fix::Label(label.clone()));
        Some(Flaw { text, fix, writer: writer(object, |fields| fields.has_label(label)) })
    })
}

fn key_flaws(config: &Object, sources: &Sources, object: &object::Object) -> impl Iterator<Item = Flaw> {
    config.keys.iter().filter_map(|key| {
        let text = match (value(config.kind, object, key), sources.files.get(key)) {
            (None, _) => format!("lacks the key {key}"),
            (Some(value), _) if value.is_empty() => format!("has nothing in the key {key}"),
            (Some(value), Some(source)) if value != source.bytes => {
                format!("differs from {} in the key {key}", config.from_files[key].display())
            }
            (Some(_), _) => return None,
        };
        let fix = config.from_files.contains_key(key).then(|| Fix::Key(key.clone()));
        Some(Flaw { text, fix, writer: writer(object, |fields| fields.has_key(key)) })
    })
}

fn value(kind: ObjectKind, object: &object::Object, key: &str) -> Option<Vec<u8>> {
    match (kind, object.data.get(key)) {
        (ObjectKind::ConfigMap, Some(text)) => Some(text.expose_secret().into()),
        (_, encoded) => BASE64_STANDARD.decode(encoded.or(object.binary_data.get(key))?.expose_secret()).ok(),
    }
}

fn writer(object: &object::Object, has_field: impl Fn(&ManagedFields) -> bool) -> Option<String> {
    let writers = object.metadata.managed_fields.iter().filter(|fields| has_field(fields));
    writers.max_by_key(|fields| fields.time).map(|fields| fields.manager.clone())
}
