//! Finds programs that still hold the certificate that their kubeconfig had when they started.

use std::collections::BTreeMap;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::expiry::{self, WarnBefore, dates};
use super::look::Embedded;
use super::renewal::{is_file_of_kops, is_made_by_kubeadm};
use crate::duration::{DAY, SECOND};
use crate::health::{Fault, Reason};
use crate::host::process::{Process, Program};
use crate::remote::tls::Certificate;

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
    /// The oldest that an unseen certificate can be, where that is known.
    oldest_possible: Option<Certificate>,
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
                oldest_possible: oldest_possible(embedded),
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

/// kops signs new certificates at each boot, after the programs have started. Each has the same life, and none is
/// older than the directory that kops made for it.
fn oldest_possible(
    Embedded { kubeconfig, certificate, directory_made, .. }: &Embedded,
) -> Option<Certificate> {
    let starts = timestamp(directory_made.filter(|_| is_file_of_kops(kubeconfig))?);
    let ends = starts.checked_add(certificate.starts.duration_until(certificate.ends)).ok()?;
    Some(Certificate { starts, ends, ..certificate.clone() })
}

impl Holder {
    /// The held certificate, or else one that ends no later.
    pub fn worst_case(&self) -> Option<&Certificate> {
        self.certificate.as_ref().or(self.oldest_possible.as_ref())
    }

    /// An old certificate does no harm until it is due.
    pub fn judge(&self, warn_before: WarnBefore, now: Timestamp) -> Option<Fault> {
        if self.worst_case().is_some_and(|held| expiry::reason(held, warn_before, now).is_none()) {
            return None;
        }
        let Self { process: Process { pid, .. }, name, kubeconfig, certificate, .. } = self;
        let has_expired = certificate.as_ref().is_some_and(|old| old.ends < now);
        let reason = if has_expired { Reason::CertExpired } else { Reason::CertNotLoaded };
        let old = match certificate {
            Some(old) => format!("holds the old certificate, which {}", dates(old, now)),
            None => "may hold an old certificate, whose date is not known".into(),
        };
        let message = format!("{name} (pid {pid}) started before {kubeconfig} changed, and {old}");
        let hint = format!(
            "Restart {name}, which reads the certificate inside a kubeconfig only as it starts. \
             After `kill {pid}`, the kubelet starts a static pod again"
        );
        Some(
            Fault::new(reason, message, hint)
                .with_key(format_args!("{kubeconfig} held by {name}"))
                .with_file(kubeconfig),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::clock::Uptime;
    use crate::watch::cert::expiry::WARN_BEFORE;
    use crate::watch::cert::expiry::tests::{NOW, certificate};

    fn with_days_left(days: i64) -> Certificate {
        certificate("CN=system:kube-scheduler", 455 * 24, days * 24)
    }

    fn judge(certificate: Option<Certificate>, oldest_possible: Option<Certificate>) -> Option<Fault> {
        let process = Process { pid: 7, started: Uptime::default() };
        Holder { process, name: "p".into(), kubeconfig: "/a.conf".into(), certificate, oldest_possible }
            .judge(WARN_BEFORE, NOW)
    }

    #[test]
    fn a_held_certificate_is_a_fault_only_once_it_is_due() {
        for (days_left, expected) in
            [(400, None), (31, None), (29, Some(Reason::CertNotLoaded)), (-1, Some(Reason::CertExpired))]
        {
            let fault = judge(Some(with_days_left(days_left)), None);
            assert_eq!(fault.as_ref().map(|fault| fault.reason), expected, "{days_left}");
            assert!(fault.is_none_or(|fault| fault.key.starts_with("/a.conf ")));
        }
    }

    #[test]
    fn an_unseen_certificate_warns_unless_a_kops_node_is_too_young_for_it_to_be_due() {
        let now = SystemTime::UNIX_EPOCH + NOW.as_duration().unsigned_abs();
        let kops = "/var/lib/kube-scheduler/kubeconfig";
        for (kubeconfig, node_age_days, expected) in [
            (kops, Some(100), None),
            (kops, Some(430), Some(Reason::CertNotLoaded)),
            (kops, Some(500), Some(Reason::CertNotLoaded)),
            (kops, None, Some(Reason::CertNotLoaded)),
            ("/etc/kubernetes/scheduler.conf", Some(100), Some(Reason::CertNotLoaded)),
        ] {
            let embedded = Embedded {
                kubeconfig: kubeconfig.into(),
                real_path: kubeconfig.into(),
                certificate: with_days_left(455),
                mtime: now,
                ctime: now,
                directory_made: node_age_days.map(|days: u32| now - days * DAY),
            };
            let reason = judge(None, oldest_possible(&embedded)).map(|fault| fault.reason);
            assert_eq!(reason, expected, "{kubeconfig} {node_age_days:?}");
        }
    }
}
