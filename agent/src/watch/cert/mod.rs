//! `[cert.NAME]`: warns before certificates expire, and when a renewed one is not in use.

pub mod config;
pub(super) mod expiry;
mod judge;
mod loaded;
mod look;
mod paths;
mod renewal;
pub(super) mod used;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use config::Cert;
use futures_util::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use judge::Seen;
use loaded::{History, Holder};
use look::Inventory;

use super::{CannotLook, Context, Driver, Now, Schedule, Stored, Watcher};
use crate::duration::SECOND;
use crate::health::Findings;
use crate::host::blocking::unblock_on;
use crate::host::changes::Subscription;
use crate::host::process::{self, Process};

/// A busy directory costs one look in this time.
const MIN_GAP: Duration = Duration::from_millis(500);

/// Only a hung disk makes a look take this long.
const STUCK_AFTER: Duration = SECOND.saturating_mul(10);

/// The flags by which the control plane's programs name a certificate or a kubeconfig.
pub const CERTIFICATE_FLAGS: [&str; 17] = [
    "authentication-kubeconfig",
    "authorization-kubeconfig",
    "cert-file",
    "client-ca-file",
    "cluster-signing-cert-file",
    "etcd-cafile",
    "etcd-certfile",
    "kubeconfig",
    "kubelet-certificate-authority",
    "kubelet-client-certificate",
    "peer-cert-file",
    "peer-trusted-ca-file",
    "proxy-client-cert-file",
    "requestheader-client-ca-file",
    "root-ca-file",
    "tls-cert-file",
    "trusted-ca-file",
];

pub(super) struct CertWatcher {
    config: Cert,
    context: Rc<Context>,
    /// The files that are missed if they go.
    known: Stored<BTreeSet<PathBuf>>,
    history: Stored<History>,
    watched: Option<(Vec<PathBuf>, Subscription)>,
    holders: Vec<Process>,
}

impl CertWatcher {
    pub fn new(config: Cert, context: Rc<Context>, driver: &mut Driver) -> Self {
        let known = driver.stored(format!("certfiles-{}", driver.name()));
        let history = driver.stored(format!("cert-{}", driver.name()));
        Self { config, context, known, history, watched: None, holders: Vec::new() }
    }

    async fn read_files(&mut self) -> Inventory {
        let (paths, known) = (self.config.paths.clone(), self.known.get().unwrap_or_default());
        let key = format!("cert {paths:?}");
        let inventory = unblock_on(key, &self.config.paths[0], move || Inventory::read(&paths, &known)).await;
        let names: Vec<_> = inventory.files.union(&inventory.watched).cloned().collect();
        if self.watched.as_ref().is_none_or(|(watched, _)| *watched != names) {
            self.watched = Some((names.clone(), self.context.changes.watch(names)));
        }
        inventory
    }

    async fn find_holders(&self, inventory: &Inventory) -> io::Result<Vec<Holder>> {
        if inventory.embedded.is_empty() {
            return Ok(Vec::new());
        }
        // Without the stored dates, the files' own times still show a renewal.
        let mut history = self.history.get().unwrap_or_default();
        let may_return = !inventory.problems.is_empty() || !inventory.deleted.is_empty();
        history.update(&inventory.embedded, may_return, Timestamp::now());
        self.history.set(history.clone());
        Ok(history.holders(&inventory.embedded, &process::with_flags(loaded::FLAGS).await?))
    }

    /// A certificate that is due may be a leftover, which an operator is right to delete.
    fn remember_files(&self, Seen { inventory, missed, .. }: &Seen) {
        let mut known = self.known.get().unwrap_or_default();
        known.retain(|file| inventory.files.contains(file) || missed.iter().any(|(gone, _)| gone == file));
        for found in &inventory.certificates {
            known.remove(&found.file);
        }
        let is_due =
            |certificate| expiry::reason(certificate, self.config.warn_before, Timestamp::now()).is_some();
        let leftovers = inventory.certificates.iter().filter(|found| is_due(&found.certificate));
        let leftovers = BTreeSet::from_iter(leftovers.map(|found| &found.file));
        let files = inventory.certificates.iter().map(|found| &found.file);
        // JSON holds only paths that are UTF-8.
        known.extend(files.filter(|file| !leftovers.contains(file) && file.to_str().is_some()).cloned());
        self.known.set(known);
    }
}

/// The deleted files that are still needed, each with the sign of that.
async fn find_missed(inventory: &Inventory) -> io::Result<Vec<(PathBuf, String)>> {
    if inventory.deleted.is_empty() {
        return Ok(Vec::new());
    }
    let programs = process::with_flags(&CERTIFICATE_FLAGS).await?;
    let missed = inventory.deleted.iter().filter_map(|(file, key)| {
        let user = programs.iter().find(|program| program.flags.values().any(|path| Path::new(path) == file));
        let by_user = user.map(|user| format!("process {} was started with it", user.process.pid));
        let by_key = key.as_ref().map(|key| format!("its key {} is still there", key.display()));
        Some((file.clone(), by_user.or(by_key)?))
    });
    Ok(missed.collect())
}

impl Watcher for CertWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        Schedule { min_gap: MIN_GAP, stuck_after: STUCK_AFTER, ..Schedule::every(self.config.every) }
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        let inventory = self.read_files().await;
        let users =
            async { io::Result::Ok((find_missed(&inventory).await?, self.find_holders(&inventory).await?)) };
        let seen = match users.await {
            Ok((missed, holders)) => Seen { inventory, missed, holders, scan_error: None },
            Err(error) => Seen { inventory, scan_error: Some(error.to_string()), ..Seen::default() },
        };
        if !seen.inventory.is_changing && seen.scan_error.is_none() {
            self.remember_files(&seen);
        }
        self.holders = seen.holders.iter().map(|holder| holder.process).collect();
        Ok(seen)
    }

    fn judge(&self, seen: &Seen, now: &Now) -> Findings {
        let mut findings = judge::judge(seen, self.config.warn_before, now.wall);
        expiry::keep_keys(&mut findings.faults, &now.standing);
        findings
    }

    async fn changed(&mut self) {
        let mut ends: FuturesUnordered<_> = self.holders.iter().map(|holder| holder.ended()).collect();
        let Some((_, files)) = &self.watched else { return std::future::pending().await };
        tokio::select! {
            () = files.changed() => {}
            Some(()) = ends.next() => {}
        }
    }
}
