//! The reason, the words and the hint for each step that can fail.

use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rustls::{CertificateError, Error as TlsError};

use super::attempt::{Attempt, Failure, Path, Step};
use super::config::{Reach, Target};
use crate::duration::human;
use crate::health::Reason;
use crate::remote::quote;
use crate::remote::tls::in_words;

pub fn of_failure(
    config: &Reach,
    attempt: &Attempt,
    Failure { step, cause }: &Failure,
    now: Timestamp,
) -> (Reason, String, &'static str) {
    let (limit, words) = (human(config.timeout), quote(&cause.to_string(), &[]));
    let tls = tls_error(cause);
    let has_route = attempt.path.as_ref().is_none_or(Path::has_route);
    let is_local = attempt.is_local();
    match (step, cause.kind()) {
        (Step::Name, _) => (
            Reason::DnsFailed,
            format!("the name does not resolve: {words}"),
            "Check the name's record, /etc/resolv.conf and /etc/hosts",
        ),
        (Step::Connection, ErrorKind::TimedOut) if is_local => (
            Reason::TimedOut,
            format!("no connection within {limit}"),
            "The server on this host accepts no connections (see Recv-Q in `ss -ltn`), or a rule in \
             `nft list ruleset` or `iptables-save` drops them",
        ),
        (Step::Connection, ErrorKind::ConnectionRefused) if is_local => (
            Reason::Refused,
            "the connection is refused".into(),
            "Nothing on this host listens there. Start the server; `hostkeel status` may say why it is down, and \
             `ss -ltnp` shows whether it listens on another address",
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
            if is_local {
                "The server on this host is stuck or overloaded: check the host's load, and read the server's log"
            } else {
                "Check the server's load, the path's MTU, and any firewall or authorized address ranges behind a load balancer"
            },
        ),
        (Step::Tunnel, _) => (
            Reason::Refused,
            format!("the proxy gives no tunnel: {words}"),
            "Read the proxy's log, or add the endpoint to no_proxy",
        ),
        (Step::Http, _) if tls.is_none() => (
            Reason::BadStatus,
            format!("connected, but no HTTP reply came: {words}"),
            "Read the server's log, and check the URL's scheme and port",
        ),
        (Step::Tls | Step::Http, _) => {
            let mut what = format!("TLS fails: {}", tls.map_or(words, in_words));
            if let Some(received) =
                attempt.received.as_ref().filter(|received| received.certificate.ends < now)
            {
                what += &format!("; {}", received.describe(now));
            }
            (Reason::TlsFailed, what, tls_hint(config, attempt, tls, now))
        }
    }
}

pub fn tls_error(cause: &io::Error) -> Option<&TlsError> {
    cause.get_ref()?.downcast_ref()
}

fn tls_hint(config: &Reach, attempt: &Attempt, error: Option<&TlsError>, now: Timestamp) -> &'static str {
    use CertificateError::*;
    let in_a_file = attempt.received.as_ref().filter(|received| !received.file.as_os_str().is_empty());
    match error {
        Some(TlsError::InvalidCertificate(fault)) => match fault {
            UnknownIssuer | BadSignature if matches!(config.target, Target::Kubeconfig { .. }) => {
                "Check that the kubeconfig is this cluster's, and find out whose server this is"
            }
            UnknownIssuer | BadSignature => {
                "Set `ca` to the CA that signed it, or find out whose server this is"
            }
            Expired | ExpiredContext { .. } => in_a_file
                .map_or("Renew the server's certificate, or check this host's clock", |file| file.hint(now)),
            NotValidYet | NotValidYetContext { .. } => "Check this host's clock",
            NotValidForName | NotValidForNameContext { .. } => {
                "Issue the server's certificate again with this name, or use a name that it holds"
            }
            _ => "Issue the server's certificate again",
        },
        Some(TlsError::AlertReceived(_)) if attempt.has_credentials() => {
            "Use a client certificate that the server trusts, and read the server's log"
        }
        Some(TlsError::AlertReceived(_)) => "If the server wants a client certificate, set `cert` and `key`",
        _ if attempt.is_local() => "Check that this port speaks TLS, and read the server's log",
        _ => "Check that this port speaks TLS, and that a server is up behind any load balancer",
    }
}
