//! What a file says, under the names that clouds.yaml has for it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::bail;

/// Each setting that counts, then its other names in openrc, cloud.conf and kops's file.
const NAMES: &[&[&str]] = &[
    &["auth_url", "identity"],
    &["auth_type", "auth_plugin"],
    &["username", "user_name", "user"],
    &["user_id", "userid"],
    &["password"],
    &["application_credential_id"],
    &["application_credential_name"],
    &["application_credential_secret"],
    &["project_id", "tenant_id"],
    &["project_name", "tenant_name"],
    &["system_scope"],
    &["trust_id"],
    &["trustee_id"],
    &["trustee_password"],
    &["domain_id"],
    &["domain_name"],
    &["user_domain_id"],
    &["user_domain_name"],
    &["project_domain_id", "tenant_domain_id"],
    &["project_domain_name", "tenant_domain_name"],
    &["default_domain_id", "default_domain"],
    &["default_domain_name"],
    &["region_name", "region"],
    &["interface", "endpoint_type", "os_endpoint_type", "availability"],
    &["cacert", "ca_file"],
    &["cert", "cert_file"],
    &["key", "key_file"],
    &["verify"],
    &["insecure", "tls_insecure"],
    &["use_clouds"],
    &["clouds_file", "client_config_file"],
    &["cloud"],
];

const PATHS: [&str; 4] = ["cacert", "cert", "key", "clouds_file"];
const SECRETS: [&str; 3] = ["password", "application_credential_secret", "trustee_password"];

/// It has no `Debug`, since it may hold a secret.
#[derive(Clone, Default, PartialEq)]
pub struct Value {
    /// `None` where it cannot be known.
    pub text: Option<String>,
    /// Why it cannot be known, or may not be what its author meant.
    pub warning: Option<String>,
}

impl Value {
    pub fn unknown(why: String) -> Self {
        Self { text: None, warning: Some(why) }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self { text: Some(text.into()), warning: None }
    }
}

#[derive(Default)]
pub struct Settings(BTreeMap<&'static str, Value>);

pub fn normal_name(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}

pub fn is_secret(name: &str) -> bool {
    SECRETS.contains(&normal_name(name).as_str())
}

impl Settings {
    /// A later value replaces an earlier one, and an empty one counts as none.
    /// A relative path is taken from `dir`.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, Value)>, dir: &Path) -> Self {
        let mut given: BTreeMap<_, _> =
            pairs.into_iter().map(|(name, value)| (normal_name(name), value)).collect();
        let mut setting = |names: &[&'static str]| {
            let tidied = |name: &&str| tidy(names[0], given.remove(*name)?, dir);
            Some((names[0], names.iter().find_map(tidied)?))
        };
        Self(NAMES.iter().filter_map(|names| setting(names)).collect())
    }

    /// From the variables whose names start with `OS_`.
    pub fn from_variables<'a>(variables: impl Iterator<Item = (&'a str, Value)>, dir: &Path) -> Self {
        let ours = variables.filter_map(|(name, value)| Some((without_os_prefix(name)?, value)));
        Self::new(ours, dir)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.text.as_deref()
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(Into::into)
    }

    pub fn set(&mut self, name: &'static str, text: &str) {
        self.0.insert(name, text.into());
    }

    pub fn rename(&mut self, from: &str, to: &'static str) {
        if let Some(value) = self.0.remove(from) {
            self.0.insert(to, value);
        }
    }

    pub fn flag(&self, name: &str) -> anyhow::Result<Option<bool>> {
        let parse = |value: &str| match value.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => bail!("{name} must be true or false"),
        };
        self.get(name).map(parse).transpose()
    }

    pub fn values(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }

    /// These settings, and for what they lack, those of `base`.
    pub fn over(self, mut base: Self) -> Self {
        base.0.extend(self.0);
        base
    }
}

pub fn without_os_prefix(name: &str) -> Option<&str> {
    name.split_at_checked(3).filter(|(prefix, _)| prefix.eq_ignore_ascii_case("OS_")).map(|(_, rest)| rest)
}

fn tidy(name: &str, Value { text, warning }: Value, dir: &Path) -> Option<Value> {
    let text = match text.as_deref().map(|text| if is_secret(name) { text } else { text.trim() }) {
        // A secret that was cut down to nothing is missing, and its warning says why.
        Some("") if is_secret(name) => return warning.map(Value::unknown),
        Some("") => return None,
        Some(path) if PATHS.contains(&name) => Some(dir.join(path).display().to_string()),
        other => other.map(Into::into),
    };
    Some(Value { text, warning })
}
