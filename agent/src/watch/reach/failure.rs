//! The reason, the words and the hint for each step that can fail.

use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rustls::{CertificateError, Error as TlsError};

use super::attempt::{Attempt, Failure, Path, Step};
use super::config::Reach;
use crate::duration::human;
use crate::health::Reason;
use crate::remote::quote;
use crate::remote::tls::in_words;

pub fn of_failure(
    config: &Reach,
    attempt: &Attempt,
    Failure { step, cause }: &Failure,
    now: Timestamp,
) -> (Reason, String, String) {
    let (limit, words) = (human(config.timeout), quote(&cause.to_string(), &[]));
    let tls = tls_error(cause);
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
            let mut what = format!("TLS fails: {}", tls.map_or(words, in_words));
            if let Some(received) =
                attempt.received.as_ref().filter(|received| received.certificate.ends < now)
            {
                what += &format!("; {}", received.describe(now));
            }
            (Reason::TlsFailed, what, tls_hint(config, tls))
        }
    };
    (reason, what, hint.into())
}

pub fn tls_error(cause: &io::Error) -> Option<&TlsError> {
    cause.get_ref()?.downcast_ref()
}

fn tls_hint(config: &Reach, error: Option<&TlsError>) -> &'static str {
    use CertificateError::*;
    match error {
        Some(TlsError::InvalidCertificate(fault)) => match fault {
            UnknownIssuer | BadSignature if config.kubeconfig.is_some() => {
                "Check that the kubeconfig is this cluster's, and find out whose server this is"
            }
            UnknownIssuer | BadSignature => {
                "Set `ca` to the CA that signed it, or find out whose server this is"
            }
            Expired | ExpiredContext { .. } => "Renew the server's certificate, or check this host's clock",
            NotValidYet | NotValidYetContext { .. } => "Check this host's clock",
            NotValidForName | NotValidForNameContext { .. } => {
                "Use a name in `url` that the certificate holds, or issue the certificate again"
            }
            _ => "Issue the server's certificate again",
        },
        Some(TlsError::AlertReceived(_)) if config.kubeconfig.is_some() || config.tls.cert.is_some() => {
            "Use a client certificate that the server trusts, and read the server's log"
        }
        Some(TlsError::AlertReceived(_)) => "If the server wants a client certificate, set `cert` and `key`",
        _ => "Check that this port speaks TLS, and that a server is up behind any load balancer",
    }
}
