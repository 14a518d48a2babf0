//! Finds programs that still hold the certificate that their kubeconfig had when they started.

use std::collections::BTreeMap;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::expiry::dates;
use super::look::Embedded;
use super::renewal::is_made_by_kubeadm;
use crate::duration::{DAY, SECOND};
use crate::health::{Reason, Verdict};
use crate::host::process::{Process, Program};
use crate::remote::tls::Certificate;
use crate::text::name_some;

pub const FLAGS: &[&str] = &["kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"];

const MAX_VERSIONS: usize = 8;

/// The client certificates that each kubeconfig has had, oldest first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History(BTreeMap<String, Vec<Version>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    certificate: Certificate,
    written: Timestamp,
}

/// A running program with an old certificate.
pub struct Holder {
    pub process: Process,
    name: String,
    kubeconfig: String,
    /// Absent if the agent never saw it.
    pub certificate: Option<Certificate>,
}

impl History {
    /// With `keep`, a kubeconfig that is not `present` is remembered, since it may only be unreadable for now.
    pub fn update(&mut self, present: &[Embedded], keep: bool, now: Timestamp) {
        self.0.retain(|path, _| keep || present.iter().any(|embedded| key(embedded) == *path));
        for embedded in present {
            let versions = self.0.entry(key(embedded)).or_default();
            let written = match versions.last() {
                Some(last) if last.certificate == embedded.certificate => continue,
                Some(_) => timestamp(embedded.ctime),
                None => estimate_written(embedded),
            };
            versions.push(Version { certificate: embedded.certificate.clone(), written: written.min(now) });
            versions.drain(..versions.len().saturating_sub(MAX_VERSIONS));
        }
    }

    pub fn holders(&self, present: &[Embedded], programs: &[Program]) -> Vec<Holder> {
        let holder = |embedded: &Embedded, program: &Program| {
            let paths = [&embedded.kubeconfig, &embedded.real_path];
            // An operator's `kubectl get --watch` is no part of the control plane.
            if program.name == b"kubectl"
                || !program.flags.values().any(|path| paths.iter().any(|own| *own == path))
            {
                return None;
            }
            let (versions, started) = (self.0.get(&key(embedded))?, program.process.started.to_timestamp());
            let held = versions.iter().rfind(|version| version.written <= started);
            let certificate = held.map(|version| version.certificate.clone());
            (certificate.as_ref() != Some(&embedded.certificate)).then(|| Holder {
                process: program.process,
                name: full_name(&program.name),
                kubeconfig: key(embedded),
                certificate,
            })
        };
        programs
            .iter()
            .filter_map(|program| present.iter().find_map(|embedded| holder(embedded, program)))
            .collect()
    }
}

fn key(embedded: &Embedded) -> String {
    embedded.kubeconfig.display().to_string()
}

fn timestamp(time: SystemTime) -> Timestamp {
    time.try_into().unwrap_or(Timestamp::MIN)
}

/// The kernel keeps only 15 bytes of a name.
fn full_name(name: &[u8]) -> String {
    if name == b"kube-controller" {
        "kube-controller-manager".into()
    } else {
        String::from_utf8_lossy(name).into()
    }
}

/// For a certificate that was there before the agent looked. The file may have been edited since it was written.
fn estimate_written(Embedded { certificate, mtime, .. }: &Embedded) -> Timestamp {
    // By default, kubeadm's certificate ends 365 days after it is made, and starts at least five minutes before.
    let made = certificate.ends.checked_sub(365 * DAY).ok().filter(|made| {
        is_made_by_kubeadm(certificate) && made.as_second() - certificate.starts.as_second() >= 299
    });
    let by_kubeadm = made.and_then(|made| made.checked_add(2 * SECOND).ok());
    timestamp(*mtime).min(by_kubeadm.unwrap_or(Timestamp::MAX))
}

/// At most one failure, for the old certificates that have expired, and one warning for the rest.
pub fn judge(holders: &[Holder], now: Timestamp) -> impl Iterator<Item = Verdict> {
    let has_expired = |holder: &&Holder| holder.certificate.as_ref().is_some_and(|old| old.ends < now);
    let (expired, valid): (Vec<_>, Vec<_>) = holders.iter().partition(has_expired);
    let verdict = move |(reason, holders): (Reason, Vec<&Holder>)| {
        let message = name_some(&holders, |holder| holder.describe(now));
        let hint = "Restart each of these programs: a certificate inside a kubeconfig is read only at start";
        (!holders.is_empty()).then(|| Verdict::new(reason, message, hint))
    };
    [(Reason::CertExpired, expired), (Reason::CertNotLoaded, valid)].into_iter().filter_map(verdict)
}

impl Holder {
    fn describe(&self, now: Timestamp) -> String {
        let Self { process: Process { pid, .. }, name, kubeconfig, certificate } = self;
        let old = match certificate {
            Some(old) => format!("holds the old certificate, which {}", dates(old, now)),
            None => "may hold an old certificate, whose date is not known".into(),
        };
        format!("{name} (pid {pid}) started before {kubeconfig} changed, and {old}")
    }
}
