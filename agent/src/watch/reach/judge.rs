//! What an attempt amounts to.

use std::io::ErrorKind;
use std::time::Duration;

use jiff::Timestamp;
use rustls::{CertificateError, Error as TlsError};
use url::Position;

use super::attempt::{Attempt, Failure, Path, Step};
use crate::duration::{DAY, human};
use crate::health::{Reason, Verdict};
use crate::remote::quote;
use crate::watch::reach::config::Reach;

const WARN_BEFORE: Duration = DAY.saturating_mul(14);

pub fn judge(config: &Reach, attempt: &Attempt, now: Timestamp) -> Verdict {
    let (reason, what, hint) = match (&attempt.failure, attempt.status) {
        (Some(failure), _) => of_failure(config, attempt, failure),
        // A refusal to an unknown caller shows that the server is there.
        (None, Some(status)) if !matches!(status, 200..=399 | 401 | 403) => {
            let hint = "The network is fine; read the server's log, and check the path in `url`";
            (Reason::BadStatus, format!("the reply has status {status}"), hint.into())
        }
        (None, status) => {
            let what = status.map_or("the connection is accepted".into(), |status| {
                format!("the reply has status {status}")
            });
            let left = |end: Timestamp| end.duration_since(now).try_into().unwrap_or(Duration::ZERO);
            match attempt.certificate_ends.map(left).filter(|left| *left < WARN_BEFORE) {
                Some(left) => {
                    let what = format!("{what}, but the certificate expires in {}", human(left));
                    (Reason::CertExpiring, what, "Renew the server's certificate".into())
                }
                None => (Reason::Ok, what, String::new()),
            }
        }
    };
    // A query may hold a signature.
    let mut message = format!("{}: {what}", &config.url[..Position::AfterPath]);
    if let Some(proxy) = &attempt.proxy {
        message += &format!("; through the proxy {proxy}");
    }
    if let Some(Path { address, route }) = &attempt.path {
        message += &format!("; tried {address}");
        message.extend(route.iter().map(|route| format!(" ({route})")));
    }
    Verdict::new(reason, message, hint)
}

fn of_failure(
    config: &Reach,
    attempt: &Attempt,
    Failure { step, cause }: &Failure,
) -> (Reason, String, String) {
    let (limit, words) = (human(config.timeout), quote(&cause.to_string(), &[]));
    let tls = cause.get_ref().and_then(|cause| cause.downcast_ref::<TlsError>());
    let has_route = attempt.path.as_ref().is_none_or(Path::has_route);
    let (reason, what, hint) = match (step, cause.kind()) {
        (Step::Name, _) => (
            Reason::DnsFailed,
            format!("the name does not resolve: {words}"),
            "Check the name's record, /etc/resolv.conf and /etc/hosts",
        ),
        (Step::Connection, ErrorKind::TimedOut) => (
            Reason::TimedOut,
            format!("no connection within {limit}"),
            "Packets are dropped: check firewalls and security groups, and that the endpoint's authorized \
             address ranges hold this host's address as it is after NAT",
        ),
        (Step::Connection, kind) if !has_route || kind == ErrorKind::NetworkUnreachable => (
            Reason::NoRoute,
            "no route leads there".into(),
            "Restore the route; see `ip route show table all` and `ip rule`",
        ),
        (Step::Connection, ErrorKind::HostUnreachable) => (
            Reason::NoRoute,
            "the host is unreachable".into(),
            "It or the gateway does not answer ARP, or a router or firewall rejects the packets; see `ip neigh`",
        ),
        (
            Step::Connection,
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::PermissionDenied,
        ) => (
            Reason::Refused,
            "the connection is refused".into(),
            "Check that the server runs and listens on this address, and that no firewall rejects the port",
        ),
        (Step::Connection, _) => (
            Reason::CheckFailed,
            format!("this host cannot open a connection: {words}"),
            "Check this host's addresses, free ports and limit of open files",
        ),
        (Step::Tunnel, ErrorKind::Unsupported) => {
            (Reason::CheckFailed, "only an http:// proxy can be used".into(), "Add the endpoint to no_proxy")
        }
        (_, ErrorKind::TimedOut) => (
            Reason::TimedOut,
            format!(
                "connected, but no {} within {limit}",
                if *step == Step::Tls { "TLS handshake" } else { "HTTP reply" }
            ),
            "Check the server's load, the path's MTU, and any firewall or authorized address ranges behind a load balancer",
        ),
        (Step::Tunnel, _) => (
            Reason::Refused,
            format!("the proxy gives no tunnel: {words}"),
            "Read the proxy's log, or add the endpoint to no_proxy",
        ),
        (Step::Http, _) if tls.is_none() => (
            Reason::BadStatus,
            format!("connected, but no HTTP reply came: {words}"),
            "Read the server's log, and check the scheme and port in `url`",
        ),
        (Step::Tls | Step::Http, _) => {
            let (known, hint) = of_tls(tls);
            (Reason::TlsFailed, format!("TLS fails: {}", known.unwrap_or(&words)), hint)
        }
    };
    (reason, what, hint.into())
}

/// Plainer words than rustls has, if any, and the hint.
fn of_tls(error: Option<&TlsError>) -> (Option<&'static str>, &'static str) {
    use CertificateError::*;
    match error {
        Some(TlsError::InvalidCertificate(fault)) => match fault {
            UnknownIssuer | BadSignature => (
                Some("the certificate is not signed by a trusted CA"),
                "Set `ca` to the CA that signed it, or find out whose server this is",
            ),
            Expired | ExpiredContext { .. } => (
                Some("the certificate has expired"),
                "Renew the server's certificate, or check this host's clock",
            ),
            NotValidYet | NotValidYetContext { .. } => {
                (Some("the certificate is not valid yet"), "Check this host's clock")
            }
            _ => (None, "Use a name in `url` that the certificate holds, or issue the certificate again"),
        },
        Some(TlsError::AlertReceived(_)) => {
            (None, "If the server wants a client certificate, set `cert` and `key`")
        }
        _ => (None, "Check that this port speaks TLS, and that a server is up behind any load balancer"),
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;
    use crate::host::netlink::route::Lookup;

    fn verdict(attempt: Attempt) -> Verdict {
        let url = "https://api/readyz?sig=hush".parse().unwrap();
        judge(
            &Reach { url, tls: Default::default(), every: DAY, timeout: DAY },
            &attempt,
            Timestamp::UNIX_EPOCH,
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
            let certificate_ends = Some(Timestamp::UNIX_EPOCH + days_left * DAY);
            assert_eq!(
                verdict(Attempt { status: Some(status), certificate_ends, ..Attempt::default() }).reason,
                expected
            );
        }
    }
}
