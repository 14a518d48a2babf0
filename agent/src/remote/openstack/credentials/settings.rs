//! What a file says, under the names that clouds.yaml has for it.

use std::collections::BTreeMap;
use std::path::Path;

/// The other names of a setting, in openrc, cloud.conf and kops's file.
const ALIASES: &[(&str, &[&str])] = &[
    ("auth_url", &["identity"]),
    ("username", &["user", "user_name"]),
    ("user_id", &["userid"]),
    ("project_id", &["tenant_id"]),
    ("project_name", &["tenant_name", "tenant"]),
    ("project_domain_id", &["tenant_domain_id"]),
    ("project_domain_name", &["tenant_domain_name"]),
    ("default_domain_id", &["default_domain"]),
    ("auth_type", &["auth_plugin"]),
    ("region_name", &["region"]),
    ("interface", &["endpoint_type", "os_endpoint_type"]),
    ("cacert", &["ca_file", "cafile"]),
    ("cert", &["cert_file"]),
    ("key", &["key_file"]),
    ("insecure", &["tls_insecure"]),
    ("clouds_file", &["client_config_file"]),
];

const PATHS: [&str; 4] = ["cacert", "cert", "key", "clouds_file"];
pub const SECRETS: [&str; 3] = ["password", "application_credential_secret", "trustee_password"];

/// It has no `Debug`, since it holds secrets.
#[derive(Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
    pub doubts: Vec<String>,
}

pub fn normal_name(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}

impl Settings {
    /// An empty value counts as none. A relative path is taken from `dir`.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>, dir: &Path) -> Self {
        let mut values = BTreeMap::new();
        for (name, value) in pairs {
            let name = normal_name(name);
            let value = if SECRETS.contains(&name.as_str()) { value } else { value.trim() };
            if !value.is_empty() {
                values.insert(name, value.to_owned());
            }
        }
        for (name, aliases) in ALIASES {
            for alias in *aliases {
                if let Some(value) = values.remove(*alias) {
                    values.entry((*name).into()).or_insert(value);
                }
            }
        }
        for name in PATHS {
            if let Some(path) = values.get_mut(name) {
                *path = dir.join(&path).display().to_string();
            }
        }
        Self { values, doubts: Vec::new() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.values.get(name).cloned()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(name.into(), value.into());
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        let parse = |value: &str| match value.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("{name} must be true or false")),
        };
        self.get(name).map(parse).transpose()
    }

    /// These settings, and for what they lack, those of `base`.
    pub fn over(self, mut base: Self) -> Self {
        base.values.extend(self.values);
        base.doubts.extend(self.doubts);
        base
    }
}
