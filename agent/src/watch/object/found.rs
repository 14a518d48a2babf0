//! What is kept of an object once it has been compared with its section. It holds no value of a key.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::config::{Object, ObjectKind};
use super::judge::Refusal;
use super::source::{self, Source, Sources};
use crate::remote::kubernetes::MANAGER_PREFIX;
use crate::remote::kubernetes::object::{self, ManagedFields, Owner};
use crate::watch::file::content::Content;
use crate::watch::file::fitness;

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
    /// It is kept only where `repair` may create the object.
    pub shape: Option<Box<Shape>>,
}

/// What the users of an object may depend on, beside what its section names.
#[derive(Clone, Default)]
pub struct Shape {
    pub secret_type: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// One of the keys that the section does not give.
    pub other_key: Option<String>,
}

#[derive(Clone)]
pub struct Flaw {
    /// Completes a sentence about the object.
    pub text: String,
    pub fix: Option<Fix>,
    /// Why that fix would do harm.
    pub refusal: Option<Refusal>,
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
        let flaws = label_flaws(config, &object).chain(key_flaws(config, sources, &object));
        let flaws = flaws.chain(type_flaw(config, &object)).collect();
        let mut keys = object.data.keys().chain(object.binary_data.keys());
        let shape = (config.repair && config.why_not_created().is_none()).then(|| Shape {
            secret_type: object.secret_type.clone(),
            labels: object.metadata.labels.clone(),
            other_key: keys.find(|key| !config.keys.contains(*key)).cloned(),
        });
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
            shape: shape.map(Box::new),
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
        let labels = self.shape.iter().flat_map(|shape| &shape.labels);
        let labels: usize = labels.map(|(label, value)| 64 + label.len() + value.len()).sum();
        256 + texts + labels + self.owners.iter().map(owner).chain(self.flaws.iter().map(flaw)).sum::<usize>()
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
        Some(Flaw { text, fix, refusal: None, writer: writer(object, |fields| fields.has_label(label)) })
    })
}

fn key_flaws(config: &Object, sources: &Sources, object: &object::Object) -> impl Iterator<Item = Flaw> {
    config.keys.iter().filter_map(|key| {
        let value = value(config.kind, object, key);
        let source = sources.files.get(key);
        let text = match (&value, source) {
            (None, _) => format!("lacks the key {key}"),
            (Some(value), _) if value.is_empty() => format!("has nothing in the key {key}"),
            (Some(value), Some(source)) if *value != source.content.bytes => {
                format!("differs from {} in the key {key}", config.from_files[key].display())
            }
            (Some(_), _) => return None,
        };
        let fix = config.from_files.contains_key(key).then(|| Fix::Key(key.clone()));
        let refusal = source.and_then(|source| refuse_key(config, key, value, source));
        Some(Flaw { text, fix, refusal, writer: writer(object, |fields| fields.has_key(key)) })
    })
}

fn refuse_key(config: &Object, key: &str, value: Option<Vec<u8>>, source: &Source) -> Option<Refusal> {
    let Some(value) = value else {
        let hint = "Narrow `name` to the objects that should have the key, or add it by hand";
        return config.exact_name().is_none().then(|| Refusal { why: "a glob adds no key".into(), hint });
    };
    let loss = fitness::loss(&Content::parse(value).ok()?, &source.content, Timestamp::now())?;
    Some(Refusal { why: format!("{} {loss}", config.from_files[key].display()), hint: source::HINT })
}

/// No repair can change a type.
fn type_flaw(config: &Object, object: &object::Object) -> Option<Flaw> {
    let (wanted, own) = config.secret_type.as_ref().zip(object.secret_type.as_ref())?;
    let text = format!("has another type than {wanted}");
    (own != wanted).then_some(Flaw { text, fix: None, refusal: None, writer: None })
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
