//! What the backups of all installers share.

use crate::node::{Layout, Section};

/// Has a backup's content checked, against the section `[etcd.NAME]` if the layout has it.
pub fn verified(backup: Section, layout: &Layout, name: &str) -> Section {
    backup.value("verify", true).optional("etcd", layout.has("etcd", name).then_some(name))
}

/// Installers take an S3 endpoint with no scheme too.
pub fn with_scheme(endpoint: impl AsRef<str>) -> String {
    let endpoint = endpoint.as_ref();
    if endpoint.contains("://") { endpoint.into() } else { format!("https://{endpoint}") }
}
