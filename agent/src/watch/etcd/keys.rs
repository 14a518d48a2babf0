//! The names of the keys with which the API server can read secrets. The keys themselves are skipped.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::remote::{Error, quote};
use crate::{input, yaml};

const ENCRYPTED: &str = "k8s:enc:";

/// What stands for a key where a value is stored in the clear.
const IDENTITY: &str = "identity";

/// Of a stored value, enough to hold `k8s:enc:PROVIDER:VERSION:NAME:`.
pub const HEAD: usize = 300;

/// Each is `PROVIDER:NAME`, or `identity`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys(pub Vec<String>);

#[derive(Deserialize)]
struct Configuration {
    resources: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    resources: Vec<String>,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
struct Provider {
    aescbc: Option<KeyList>,
    aesgcm: Option<KeyList>,
    secretbox: Option<KeyList>,
    kms: Option<Named>,
    identity: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct KeyList {
    keys: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Keys {
    /// Reads an EncryptionConfiguration, and so blocks.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::parse(&input::read_text(path)?)
            .map_err(|why| Error::Failed(format!("{}: {why}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let Configuration { resources: rules } =
            yaml::parse_as(text).map_err(|why| format!("is not a valid EncryptionConfiguration: {why}"))?;
        let naming = |resource: &&str| -> Vec<&Rule> {
            rules.iter().filter(|rule| rule.resources.iter().any(|name| name == resource)).collect()
        };
        // As in the API server, a wildcard serves only what no rule names.
        let Some(rules) = ["secrets", "*.", "*.*"].iter().map(naming).find(|rules| !rules.is_empty()) else {
            return Ok(Self(vec![IDENTITY.into()]));
        };
        Ok(Self(rules.iter().flat_map(|rule| &rule.providers).flat_map(Provider::labels).collect()))
    }

    /// The key that a stored value needs, if it is not among these.
    pub fn lack(&self, head: &[u8]) -> Option<String> {
        let Some(rest) = head.strip_prefix(ENCRYPTED.as_bytes()) else {
            return (!self.0.iter().any(|key| key == IDENTITY)).then(|| IDENTITY.into());
        };
        let mut parts = rest.splitn(3, |&byte| byte == b':');
        let (provider, tail) = (parts.next().unwrap_or_default(), parts.nth(1).unwrap_or_default());
        // A name may hold a colon, so only a known one tells where it ends.
        let opens = |key: &String| {
            key.split_once(':').is_some_and(|(kind, name)| {
                kind.as_bytes() == provider
                    && tail.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b":"))
            })
        };
        if self.0.iter().any(opens) {
            return None;
        }
        let name = tail.iter().position(|&byte| byte == b':').map(|end| &tail[..end]);
        let label = name.and_then(|name| String::from_utf8([provider, name].join(&b':')).ok());
        let label = label.filter(|label| !label.contains(char::is_control));
        Some(label.map_or("a key whose name is damaged".into(), |label| quote(&label, &[])))
    }
}

impl Provider {
    fn labels(&self) -> Vec<String> {
        let lists = [("aescbc", &self.aescbc), ("aesgcm", &self.aesgcm), ("secretbox", &self.secretbox)];
        let local = lists.into_iter().flat_map(|(kind, list)| {
            list.iter().flat_map(|list| &list.keys).map(move |key| format!("{kind}:{}", key.name))
        });
        let kms = self.kms.iter().map(|kms| format!("kms:{}", kms.name));
        local.chain(kms).chain(self.identity.map(|_| IDENTITY.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_are_those_of_the_rules_for_secrets() {
        let rule = |resource, provider| format!("- resources: ['{resource}']\n  providers: [{provider}]\n");
        let rotating = "{aescbc: {keys: [{name: new, secret: s}, {name: 007, secret: s}]}}, {identity: {}}";
        let kms = "{kms: {apiVersion: v2, name: vault, endpoint: 'unix:///s'}}";
        for (rules, expected) in [
            (rule("secrets", rotating), "aescbc:new aescbc:007 identity"),
            (rule("secrets", kms) + &rule("*.*", rotating), "kms:vault"),
            (rule("configmaps", rotating) + &rule("*.", kms), "kms:vault"),
            (rule("secrets", kms) + &rule("secrets", "{identity: {}}"), "kms:vault identity"),
            (rule("configmaps", kms), "identity"),
        ] {
            let keys = Keys::parse(&format!("kind: EncryptionConfiguration\nresources:\n{rules}")).unwrap();
            assert_eq!(keys.0.join(" "), expected);
        }
        let json = r#"{"resources": [{"resources": ["secrets"], "providers": [{"identity": {}}]}]}"#;
        assert_eq!(Keys::parse(json).unwrap().0, [IDENTITY]);
    }

    #[test]
    fn a_broken_file_is_refused_without_a_word_of_it() {
        for text in ["", "resources:\n- secret: hunter2", "resources: [\n  hunter2: {", &"[".repeat(100_000)]
        {
            let error = Keys::parse(text).unwrap_err();
            assert!(error.contains("not a valid") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_value_needs_its_own_provider_and_the_whole_name() {
        let keys = Keys(["aescbc:key1", "aescbc:a:b", "kms:vault"].map(String::from).into());
        for (head, expected) in [
            (&b"k8s:enc:aescbc:v1:key1:\xff:"[..], None),
            (b"k8s:enc:aescbc:v1:a:b:\xff", None),
            (b"k8s:enc:kms:v2:vault:\x0a", None),
            (b"k8s:enc:aescbc:v1:key10:\xff", Some("aescbc:key10")),
            (b"k8s:enc:aesgcm:v1:key1:\xff", Some("aesgcm:key1")),
            (b"k8s\0\x0a", Some("identity")),
            (b"k8s:enc:aescbc:v1:hunter2", Some("a key whose name is damaged")),
            (b"k8s:enc:", Some("a key whose name is damaged")),
        ] {
            assert_eq!(keys.lack(head).as_deref(), expected, "{}", head.escape_ascii());
        }
        assert_eq!(Keys(vec![IDENTITY.into()]).lack(b"k8s\0\x0a"), None);
    }
}
