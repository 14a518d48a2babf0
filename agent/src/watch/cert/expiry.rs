//! Judges certificates by their dates. `[etcd]` and `[reach]` use it too.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::renewal;
use crate::duration::{DAY, MINUTE, human};
use crate::health::{Gauge, Labels, Reason, Reporter, Verdict};
use crate::remote::Error;
use crate::remote::tls::{Certificate, Pem};

pub const WARN_BEFORE: Duration = DAY.saturating_mul(30);

/// The clock of the host that issued a certificate may be a little ahead.
const CLOCK_TOLERANCE: Duration = MINUTE;

#[derive(Clone, Debug)]
pub struct Found {
    pub certificate: Certificate,
    /// Empty for a server's certificate that no file here holds.
    pub file: PathBuf,
    /// Follows "the certificate SUBJECT", as in "in /etc/kubernetes/admin.conf (client-certificate-data)".
    pub place: String,
}

impl Found {
    /// Of several with one name, the latest CA counts, as during a rotation. Of leaves, programs present the first.
    /// It blocks.
    pub fn in_pem(pem: &Pem) -> Result<Vec<Self>, Error> {
        let (mut certificates, mut names) = (pem.certificates()?, BTreeSet::new());
        let now = Timestamp::now();
        certificates.sort_by_key(|certificate| {
            let is_authority = certificate.is_ca || certificate.subject == certificate.issuer;
            is_authority.then_some(std::cmp::Reverse((certificate.starts <= now, certificate.ends)))
        });
        certificates.retain(|certificate| names.insert(certificate.subject.clone()));
        let found = |certificate| Self { certificate, file: pem.path().into(), place: format!("in {pem}") };
        Ok(certificates.into_iter().map(found).collect())
    }

    pub fn hint(&self) -> &'static str {
        renewal::hint(self)
    }

    pub fn series(&self) -> (Labels, f64) {
        let labels =
            vec![("file", self.file.display().to_string()), ("name", self.certificate.subject.clone())];
        (labels, self.certificate.ends.as_second() as f64)
    }

    pub fn describe(&self, now: Timestamp) -> String {
        format!(
            "the certificate {} {} {}",
            self.certificate.subject,
            self.place,
            dates(&self.certificate, now)
        )
    }

    fn reason(&self, warn_before: Duration, now: Timestamp) -> Reason {
        if now > self.certificate.ends || is_early(&self.certificate, now) {
            Reason::CertExpired
        } else if now > due_at(&self.certificate, warn_before) {
            Reason::CertExpiring
        } else {
            Reason::Ok
        }
    }
}

fn is_early(certificate: &Certificate, now: Timestamp) -> bool {
    now + CLOCK_TOLERANCE < certificate.starts
}

/// As in "expires in 23h, on 2031-03-04 05:06 UTC".
pub fn dates(certificate: &Certificate, now: Timestamp) -> String {
    let date = |time: Timestamp| time.strftime("%F %R UTC").to_string();
    let (ends, gap) = (date(certificate.ends), human(now.duration_until(certificate.ends).unsigned_abs()));
    if now > certificate.ends {
        format!("expired {gap} ago, on {ends}")
    } else if is_early(certificate, now) {
        format!("is not valid before {}", date(certificate.starts))
    } else {
        format!("expires in {gap}, on {ends}")
    }
}

/// A program renews a short-lived certificate, so that is due only once the renewal is late.
fn due_at(certificate: &Certificate, warn_before: Duration) -> Timestamp {
    let life = certificate.starts.duration_until(certificate.ends).unsigned_abs();
    let latest_renewal = if renewal::is_made_by_kubeadm(certificate) {
        Duration::MAX
    } else if renewal::is_kubelets(certificate) || life <= 31 * DAY {
        // The kubelet renews at 70 to 90% of the life.
        life / 10
    } else if life <= 100 * DAY {
        // cert-manager and ACME clients renew at two thirds.
        life / 4
    } else {
        Duration::MAX
    };
    certificate.ends.checked_sub(warn_before.min(latest_renewal)).unwrap_or(Timestamp::MIN)
}

/// The fault of the worst certificate, if any is due.
pub fn judge(all: &[Found], warn_before: Duration, now: Timestamp) -> Option<Verdict> {
    let mut due: Vec<_> = all.iter().filter(|found| found.reason(warn_before, now) != Reason::Ok).collect();
    due.sort_by_key(|found| (found.reason(warn_before, now), found.certificate.ends));
    let worst = due.first()?;
    // Every kubeconfig has a copy of the CA, which counts once.
    let others = BTreeSet::from_iter(due.iter().map(|found| found.certificate.fingerprint)).len() - 1;
    let others = match others {
        0 => String::new(),
        1 => "; 1 other is due".into(),
        _ => format!("; {others} others are due"),
    };
    let hint = if is_early(&worst.certificate, now) { "Check this host's clock" } else { worst.hint() };
    Some(Verdict::new(worst.reason(warn_before, now), worst.describe(now) + &others, hint))
}

/// The next time at which [`judge`] could say something else.
pub fn next_change(all: &[Found], warn_before: Duration, now: Timestamp) -> Option<Timestamp> {
    let times = |Found { certificate, .. }: &Found| {
        [certificate.starts, due_at(certificate, warn_before), certificate.ends]
    };
    all.iter().flat_map(times).filter(|time| *time >= now).min()
}

/// One series for each certificate.
pub fn report(reporter: &Reporter, all: &[Found]) {
    reporter.series(Gauge::CertificateExpiry, all.iter().map(Found::series));
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::duration::HOUR;

    pub const NOW: Timestamp = Timestamp::constant(1_900_000_000, 0);

    pub fn certificate(subject: &str, life_hours: i64, hours_left: i64) -> Certificate {
        let at = |hours| NOW + jiff::SignedDuration::from_hours(hours);
        Certificate {
            subject: subject.into(),
            issuer: "CN=ca".into(),
            starts: at(hours_left - life_hours),
            ends: at(hours_left),
            is_ca: false,
            fingerprint: hours_left.cast_unsigned(),
        }
    }

    pub fn found(subject: &str, life_hours: i64, hours_left: i64) -> Found {
        let certificate = certificate(subject, life_hours, hours_left);
        Found { certificate, file: "/a.crt".into(), place: "in /a.crt".into() }
    }

    #[test]
    fn a_certificate_that_a_program_renews_is_due_only_once_that_is_late() {
        let (kubelet, day) = ("O=system:nodes, CN=system:node:cp1", 24);
        for (subject, life, left, expected) in [
            ("CN=a", 365 * day, 31 * day, None),
            ("CN=a", 365 * day, 29 * day, Some(Reason::CertExpiring)),
            ("CN=a", 365 * day, -1, Some(Reason::CertExpired)),
            ("CN=a", 365 * day, 366 * day, Some(Reason::CertExpired)),
            ("CN=a", day, 3, None),
            ("CN=a", day, 2, Some(Reason::CertExpiring)),
            ("CN=a", 90 * day, 29 * day, None),
            ("CN=a", 90 * day, 20 * day, Some(Reason::CertExpiring)),
            (kubelet, 180 * day, 19 * day, None),
            (kubelet, 180 * day, 17 * day, Some(Reason::CertExpiring)),
            ("CN=kube-apiserver", day, 23, Some(Reason::CertExpiring)),
        ] {
            let verdict = judge(&[found(subject, life, left)], WARN_BEFORE, NOW);
            assert_eq!(verdict.map(|verdict| verdict.reason), expected, "{subject} {life} {left}");
        }
    }

    #[test]
    fn the_worst_is_named_and_copies_count_once() {
        let all = [5, 5, -48, 7, 9000].map(|left| found("CN=a", 9999, left));
        assert_eq!(
            judge(&all, WARN_BEFORE, NOW).unwrap().message,
            "the certificate CN=a in /a.crt expired 2d ago, on 2030-03-15 17:46 UTC; 2 others are due"
        );
        assert_eq!(next_change(&all, WARN_BEFORE, NOW), Some(NOW + 5 * HOUR));
    }
}
