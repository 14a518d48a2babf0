//! `[etcd.*]`, against real etcd and a real API server.

mod data;
mod health;
mod kubernetes;
mod warnings;

use crate::services::etcd::URL;

const SUBJECT: &str = "etcd:main";

fn section(keys: &str) -> String {
    format!("[etcd.main]\nurl = '{URL}'\nevery = '200ms'\n{keys}")
}

/// The key itself, which no message may hold.
const KEY: &str = "c2VjcmV0LWtleS1vZi10aGlydHktdHdvLWJ5dGVzISE=";

/// Secrets are written with the first key. Values in the clear can be read too.
fn encryption_config(names: &[&str]) -> String {
    let keys: String =
        names.iter().map(|name| format!("      - {{name: {name}, secret: {KEY}}}\n")).collect();
    format!(
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n\
         - resources: [secrets]\n  providers:\n  - aescbc:\n      keys:\n{keys}  - identity: {{}}\n"
    )
}
