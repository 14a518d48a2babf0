//! How old this RKE2 or k3s server is. A new one has no snapshot until its schedule first runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::Backup;
use crate::remote::objects::{Location, on_disk};

/// Below `server/`. Certificates are left out: a server that joins gives them the first server's times.
const MADE_AT_FIRST_START: [&str; 5] = ["", "db", "db/etcd", "db/etcd/name", "db/etcd/member"];

/// `None` unless the section is for such a server, and that is younger than `max_age`.
pub async fn age(config: &Backup) -> Option<Duration> {
    let server = server_directory(config)?;
    let paths = MADE_AT_FIRST_START.map(|path| server.join(path));
    let oldest = move || {
        let entries = paths.iter().filter_map(|path| path.metadata().ok());
        entries.flat_map(|entry| [entry.created(), entry.modified()]).flatten().min()
    };
    let created = on_disk(&server, oldest).await.ok()??;
    created.elapsed().ok().filter(|age| *age <= config.max_age)
}

fn server_directory(config: &Backup) -> Option<PathBuf> {
    let above = |path: &Path, known_part: &str| {
        Some(path.ancestors().find(|path| path.ends_with(known_part))?.parent()?.parent()?.to_owned())
    };
    let by_store = match &config.location {
        Location::Directory(path) => above(path, "server/db/snapshots"),
        _ => None,
    };
    by_store.or_else(|| above(config.etcd.as_ref()?.1.tls.ca.as_ref()?, "server/tls/etcd"))
}
