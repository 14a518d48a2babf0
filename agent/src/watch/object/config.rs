//! `[object.NAME]`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug, Display};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use glob::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use super::judge::Refusal;
use super::source::Source;
use crate::config::{BadKey, FilePath, Period, bad_key, require};
use crate::duration::SECOND;
use crate::remote;
use crate::remote::kubernetes::{Query, Resource};
use crate::watch::kubernetes::Cluster;
use crate::watch::{Config, Context, Driver, Kind, Section};

const ANY_VALUE: &str = "*";

/// For each of `labels`, `keys` and `from_files`.
const MAX_ENTRIES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub cluster: Cluster,
    pub kind: ObjectKind,
    pub name: Pattern,
    pub namespaces: Namespaces,
    /// `None` stands for any value.
    pub labels: BTreeMap<String, Option<String>>,
    /// They include those of `from_files`.
    pub keys: BTreeSet<String>,
    pub from_files: BTreeMap<String, PathBuf>,
    pub secret_type: Option<String>,
    pub repair: bool,
    pub is_public: bool,
    pub every: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ObjectKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Namespaces {
    One(String),
    Selected(String),
    Any,
}

/// A Secret or ConfigMap that must exist, with its labels and keys. It needs `[kubernetes]`.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// `"ConfigMap"` or `"Secret"`.
    kind: ObjectKind,
    /// The object's name, or a glob such as `"*-kubeconfig"`. At least one object must match, and all that match
    /// are checked.
    name: String,
    /// The namespace that must have the object. With neither this nor `namespace_selector`, it may be in any.
    namespace: Option<String>,
    /// A label selector, as for `kubectl get -l`. Each namespace that it picks must have the object.
    namespace_selector: Option<String>,
    /// The labels that the object must have. The value `"*"` stands for any value.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// The keys that the object must have, and that must not be empty.
    #[serde(default)]
    keys: Vec<String>,
    /// The keys that must equal a file, as in `{ caCert = "/etc/kubernetes/pki/ca.crt" }`. The files may have
    /// 1 MiB in all.
    #[serde(default)]
    from_files: BTreeMap<String, FilePath>,
    /// The type of a Secret, such as `"Opaque"`. Without it, `repair` creates a Secret only if the agent has
    /// seen it, or its like in another namespace, since its start.
    #[serde(rename = "type")]
    secret_type: Option<String>,
    /// Creates or corrects the object, from `from_files` and the labels that have a value. Nothing is ever deleted.
    #[serde(default)]
    repair: bool,
    /// Says that everyone may read `from_files`. Without it, `repair` puts only certificates, CRLs, public
    /// keys and comments into a ConfigMap. Private keys, passwords, tokens and the secrets that the config
    /// names are refused even then, also in base64, hex, UTF-16, gzip or a URL's encoding.
    #[serde(default)]
    public: bool,
    /// The time between checks. It is at least one second for every 100 objects that a check lists.
    #[serde_inline_default(Period(30 * SECOND))]
    every: Period,
}

impl Kind for Object {
    const NAME: &'static str = "object";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let Keys {
            kind,
            name,
            namespace,
            namespace_selector,
            labels,
            keys,
            from_files,
            secret_type,
            repair,
            public,
            every,
        } = keys;
        require(secret_type.is_none() || kind == ObjectKind::Secret, "type", "applies only to a Secret")?;
        check_names("type", &secret_type, "-_./")?;
        require(
            is_made_of(&name, "-.*?[]!") && is_lower_case(&name),
            "name",
            "takes a-z, 0-9, `-`, `.` and a glob",
        )?;
        let name = Pattern::new(&name)
            .map_err(|error| bad_key("name", format_args!("is not a glob: {}", error.msg)))?;
        let namespaces = match (namespace, namespace_selector) {
            (Some(_), Some(_)) => {
                return Err(bad_key("namespace_selector", "cannot be used with `namespace`"));
            }
            (Some(one), None) if is_made_of(&one, "-") && is_lower_case(&one) => Namespaces::One(one),
            (Some(_), None) => {
                return Err(bad_key("namespace", "takes one name; leave it out to look in all namespaces"));
            }
            (None, Some(selector)) => Namespaces::Selected(selector),
            (None, None) => Namespaces::Any,
        };
        check_names("labels", labels.keys(), "-_./")?;
        check_names("labels", labels.values().filter(|value| *value != ANY_VALUE), "-_.")?;
        check_names("keys", &keys, "-_.")?;
        check_names("from_files", from_files.keys(), "-_.")?;
        let has_content = !from_files.is_empty() || labels.values().any(|value| value != ANY_VALUE);
        require(
            !repair || has_content,
            "repair",
            "has nothing to write; give `from_files`, or a label with a value",
        )?;
        let literal = |(label, value): (String, String)| (label, (value != ANY_VALUE).then_some(value));
        Ok(Self {
            cluster: Cluster::of(config, "")?,
            kind,
            name,
            namespaces,
            labels: labels.into_iter().map(literal).collect(),
            keys: keys.into_iter().chain(from_files.keys().cloned()).collect(),
            from_files: from_files.into_iter().map(|(key, file)| (key, file.0)).collect(),
            secret_type,
            repair,
            is_public: public,
            every: every.0,
        })
    }
}

impl Section for Object {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = super::ObjectWatcher::new(self.clone(), context, driver.name());
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        let unusable = self.from_files.values().filter_map(|file| match Source::read(file, self, None) {
            Ok(source) => {
                source.refusal.map(|Refusal { why, hint }| format!("`repair` is refused: {why}. {hint}"))
            }
            Err(error) => Some(format!("{error:#}")),
        });
        let uncreatable = self.why_not_created().filter(|_| self.repair);
        let notes =
            uncreatable.map(|why| format!("`repair` corrects the object but never creates it, since {why}"));
        Ok(unusable.chain(notes).chain(self.cluster.validate()?).collect())
    }
}

impl Object {
    pub fn exact_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| Pattern::escape(name) == *name)
    }

    /// Whether the metadata of an object is too little to judge it.
    pub fn needs_data(&self) -> bool {
        !self.keys.is_empty() || self.secret_type.is_some()
    }

    /// An object that exists but lacks a key or a label would keep its own controller from making a whole one.
    pub fn why_not_created(&self) -> Option<&'static str> {
        if self.exact_name().is_none() {
            Some("`name` is a glob")
        } else if self.namespaces == Namespaces::Any {
            Some("no namespace is given")
        } else if self.from_files.is_empty() || self.from_files.len() < self.keys.len() {
            Some("`from_files` does not give all of its keys")
        } else if self.labels.values().any(Option::is_none) {
            Some("a label has no value to write")
        } else {
            None
        }
    }
}

impl Namespaces {
    pub fn only(&self) -> Option<&str> {
        match self {
            Self::One(namespace) => Some(namespace),
            Self::Selected(_) | Self::Any => None,
        }
    }
}

impl ObjectKind {
    pub fn all(self) -> Query<'static> {
        match self {
            Self::ConfigMap => Resource::core("configmaps").all(),
            Self::Secret => Resource::core("secrets").all(),
        }
    }
}

impl Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Debug::fmt(self, f)
    }
}

fn check_names<'a>(
    key: &'static str,
    names: impl IntoIterator<Item = &'a String>,
    marks: &str,
) -> Result<(), BadKey> {
    names.into_iter().enumerate().try_for_each(|(index, name)| {
        require(index < MAX_ENTRIES, key, format_args!("has more than the limit of {MAX_ENTRIES} entries"))?;
        require(
            is_made_of(name, marks),
            key,
            format_args!("{name:?} may hold only letters, digits and any of `{marks}`"),
        )
    })
}

/// The longest name is that of a label: a domain, a slash and 63 characters.
fn is_made_of(text: &str, marks: &str) -> bool {
    (1..=317).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn is_lower_case(text: &str) -> bool {
    !text.contains(char::is_uppercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_in_the_section_is_named() {
        let read =
            |text: &str| Config::parse("/c.toml".as_ref(), text).map(drop).map_err(|error| error.to_string());
        let section = "[object.ca]\nkind = 'ConfigMap'\n";
        assert!(
            read(&format!("{section}name = 'ca'")).unwrap_err().contains("`object.ca`: needs the API server")
        );
        let head = format!("[kubernetes]\nkubeconfig = 'k'\n{section}");
        assert_eq!(read(&format!("{head}name = '*-ca'\nlabels = {{ 'a.io/b' = '*' }}")), Ok(()));
        for (keys, complaint) in [
            ("name = 'kube-system/ca'", "takes a-z"),
            ("name = 'ca['", "is not a glob"),
            ("name = 'ca'\nnamespace = '*'", "leave it out"),
            ("name = 'ca'\nnamespace = 'a'\nnamespace_selector = 'b'", "cannot be used with"),
            ("name = 'ca'\nlabels = { a = 'prod-*' }", "may hold only"),
            ("name = 'ca'\nkeys = ['a, b']", "may hold only"),
            ("name = 'ca'\ntype = 'Opaque'", "only to a Secret"),
            ("name = 'ca'\nkeys = ['a']\nrepair = true", "nothing to write"),
        ] {
            assert!(read(&format!("{head}{keys}")).unwrap_err().contains(complaint), "{keys}");
        }
    }
}
