//! What an attempt amounts to.

use std::time::Duration;

use jiff::Timestamp;
use rustls::Error as TlsError;

use super::attempt::{Attempt, Failure, Path};
use super::failure::{of_failure, tls_error};
use super::http::Reply;
use crate::duration::DAY;
use crate::health::{Reason, Verdict};
use crate::watch::cert::expiry;
use crate::watch::reach::config::Reach;

const WARN_BEFORE: Duration = DAY.saturating_mul(14);

const MAX_CHECKS_NAMED: usize = 6;

pub fn judge(config: &Reach, attempt: &Attempt, now: Timestamp) -> Verdict {
    let own = expiry::judge(&attempt.presented, WARN_BEFORE, now);
    let has_expired = own.as_ref().is_some_and(|own| own.reason == Reason::CertExpired);
    let is_refused =
        |failure: &Failure| matches!(tls_error(&failure.cause), Some(TlsError::AlertReceived(_)));
    let endpoint = of_endpoint(config, attempt, now);
    let explained = has_expired && attempt.failure.as_ref().is_some_and(is_refused);
    let faults = [own, (!explained).then(|| endpoint.clone()), of_received(attempt, now)];
    Verdict::worst(faults.into_iter().flatten()).unwrap_or(endpoint)
}

/// The server's certificate always gets the full 14 days. An expired one fails the handshake.
fn of_received(attempt: &Attempt, now: Timestamp) -> Option<Verdict> {
    let received = attempt.received.as_ref().filter(|_| attempt.reply.is_some())?;
    let hint =
        if received.file.as_os_str().is_empty() { "Renew the server's certificate" } else { received.hint() };
    (received.certificate.ends < now + WARN_BEFORE)
        .then(|| Verdict::new(Reason::CertExpiring, received.describe(now), hint))
}

fn of_reply(config: &Reach, Reply { status, failed_checks }: &Reply) -> (Reason, String, String) {
    let what = format!("the reply has status {status}");
    let (reason, what, hint) = match status {
        200..=399 => (Reason::Ok, what, ""),
        // A refusal shows that the server is there.
        401 | 403 => {
            let has_identity = config.kubeconfig.is_some() || config.tls.cert.is_some();
            let why = if has_identity { "refuses this identity" } else { "wants credentials" };
            (Reason::Ok, format!("{what}: the server {why}, so its readiness was not seen"), "")
        }
        _ if !failed_checks.is_empty() => {
            let mut names: Vec<_> = failed_checks.iter().take(MAX_CHECKS_NAMED).cloned().collect();
            let more = failed_checks.len() - names.len();
            names.extend((more > 0).then(|| format!("and {more} more")));
            let hint = if failed_checks.iter().any(|name| name.starts_with("etcd")) {
                "The server cannot use etcd; see `hostkeel status etcd`"
            } else {
                "The network is fine; the server's log says why these checks fail"
            };
            (Reason::BadStatus, format!("{what}, and these checks failed: {}", names.join(", ")), hint)
        }
        500.. => (Reason::BadStatus, what, "The network is fine; read the server's log"),
        _ => (
            Reason::BadStatus,
            what,
            "The network is fine; check the path in `url`, and read the server's log",
        ),
    };
    (reason, what, hint.into())
}

fn of_endpoint(config: &Reach, attempt: &Attempt, now: Timestamp) -> Verdict {
    let (reason, what, hint) = match (&attempt.failure, &attempt.reply) {
        (Some(failure), _) => of_failure(config, attempt, failure, now),
        (None, Some(reply)) => of_reply(config, reply),
        (None, None) => (Reason::Ok, "the connection is accepted".into(), String::new()),
    };
    // A query may hold a signature.
    let mut message = format!("{}: {what}", config.url);
    if let Some(proxy) = &attempt.proxy {
        message += &format!("; through the proxy {proxy}");
    }
    if let Some(Path { address, route }) = &attempt.path {
        message += &format!("; tried {address}");
        message.extend(route.iter().map(|route| format!(" ({route})")));
    }
    Verdict::new(reason, message, hint)
}

#[cfg(test)]
mod tests {
    use std::io::{self, ErrorKind};

    use super::*;
    use crate::host::netlink::route::Lookup;
    use crate::watch::cert::expiry::tests::{NOW, found};
    use crate::watch::reach::attempt::Step;

    fn verdict(attempt: Attempt) -> Verdict {
        let url = url::Url::parse("https://api/readyz?sig=hush").unwrap().into();
        judge(
            &Reach { url, tls: Default::default(), kubeconfig: None, every: DAY, timeout: DAY },
            &attempt,
            NOW,
        )
    }

    #[test]
    fn the_step_and_its_error_give_the_reason() {
        let alert = TlsError::AlertReceived(rustls::AlertDescription::CertificateRequired);
        for (step, cause, route, expected) in [
            (Step::Name, ErrorKind::TimedOut.into(), None, Reason::DnsFailed),
            (
                Step::Connection,
                ErrorKind::PermissionDenied.into(),
                Some(Lookup::Discarded("prohibit")),
                Reason::NoRoute,
            ),
            (Step::Connection, ErrorKind::PermissionDenied.into(), Some(Lookup::Local), Reason::Refused),
            (Step::Connection, ErrorKind::HostUnreachable.into(), None, Reason::NoRoute),
            (Step::Connection, ErrorKind::AddrNotAvailable.into(), None, Reason::CheckFailed),
            (Step::Tls, ErrorKind::TimedOut.into(), None, Reason::TimedOut),
            (Step::Tls, ErrorKind::UnexpectedEof.into(), None, Reason::TlsFailed),
            (Step::Http, io::Error::other(alert), None, Reason::TlsFailed),
            (Step::Http, ErrorKind::UnexpectedEof.into(), None, Reason::BadStatus),
        ] {
            let path = Some(Path { address: ([192, 0, 2, 4], 443).into(), route });
            let found =
                verdict(Attempt { path, failure: Some(Failure { step, cause }), ..Attempt::default() });
            assert_eq!(found.reason, expected, "{}", found.message);
            assert!(!found.message.contains("hush") && !found.hint.is_empty());
        }
    }

    #[test]
    fn the_status_counts_before_the_certificate() {
        for (status, days_left, expected) in [
            (200, 14, Reason::Ok),
            (302, 99, Reason::Ok),
            (401, 99, Reason::Ok),
            (403, 13, Reason::CertExpiring),
            (404, 99, Reason::BadStatus),
            (503, 1, Reason::BadStatus),
        ] {
            let (reply, received) =
                (Reply { status, ..Reply::default() }, found("CN=api", 9999, days_left * 24));
            assert_eq!(
                verdict(Attempt { reply: Some(reply), received: Some(received), ..Attempt::default() })
                    .reason,
                expected
            );
        }
    }
}
