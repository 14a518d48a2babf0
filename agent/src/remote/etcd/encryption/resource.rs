//! Which Kubernetes resource a key in etcd belongs to.

use std::fmt::{self, Display};

/// Where the API server keeps its objects, unless `--etcd-prefix` says otherwise.
pub const REGISTRY: &str = "/registry/";

/// The core group's resources, other than those that [`Resource::of`] renames.
const CORE: [&str; 11] = [
    "configmaps",
    "events",
    "limitranges",
    "namespaces",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "podtemplates",
    "resourcequotas",
    "secrets",
    "serviceaccounts",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resource<'a> {
    /// Its directory in etcd, such as `/registry/secrets/`.
    pub prefix: &'a str,
    pub plural: &'a str,
    /// Empty for the core group. `None` for the other built-in groups, which keys leave out.
    pub group: Option<&'a str>,
}

impl<'a> Resource<'a> {
    /// `None` for a key that is not an object's.
    pub fn of(key: &'a [u8]) -> Option<Self> {
        let key = str::from_utf8(key).ok()?;
        let (first, rest) = key.strip_prefix(REGISTRY)?.split_once('/')?;
        let second = || Some(rest.split_once('/')?.0);
        let (plural, group, below) = match first {
            // The API server's own records, which no config can name.
            "ranges" | "masterleases" | "peerserverleases" => return None,
            "minions" => ("nodes", Some(""), rest),
            "controllers" => ("replicationcontrollers", Some(""), rest),
            "ingress" => ("ingresses", None, rest),
            "services" if second()? == "specs" => ("services", Some(""), rest.split_once('/')?.1),
            "services" => (second()?, Some(""), rest.split_once('/')?.1),
            group if group.contains('.') => (second()?, Some(group), rest.split_once('/')?.1),
            plural => (plural, CORE.contains(&plural).then_some(""), rest),
        };
        Some(Self { prefix: &key[..key.len() - below.len()], plural, group })
    }

    /// Whether `name`, as an encryption config spells it, names this resource or, with `*`, its group.
    pub(super) fn matches(&self, name: &str, plural: &str) -> bool {
        let (named_plural, named_group) = name.split_once('.').unwrap_or((name, ""));
        let is_built_in = named_group.ends_with(".k8s.io")
            || !["", "*"].contains(&named_group) && !named_group.contains('.');
        named_plural == plural && self.group.map_or(is_built_in, |group| group == named_group)
    }
}

impl Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.group {
            None | Some("") => write!(f, "{:.64}", self.plural),
            Some(group) => write!(f, "{:.64}.{group:.128}", self.plural),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_its_resource_and_directory() {
        for (key, expected) in [
            ("/registry/secrets/ns/a", Some("secrets in /registry/secrets/")),
            ("/registry/minions/cp1", Some("nodes in /registry/minions/")),
            ("/registry/services/specs/ns/a", Some("services in /registry/services/specs/")),
            ("/registry/services/endpoints/ns/a", Some("endpoints in /registry/services/endpoints/")),
            ("/registry/example.com/pandas/a", Some("pandas.example.com in /registry/example.com/pandas/")),
            ("/registry/masterleases/192.0.2.4", None),
            ("/registry/health", None),
            ("compact_rev_key", None),
        ] {
            let found = Resource::of(key.as_bytes()).map(|found| format!("{found} in {}", found.prefix));
            assert_eq!(found.as_deref(), expected);
        }
    }
}
