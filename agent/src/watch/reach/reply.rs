//! The words and the hint for a reply that is no success.

use super::attempt::Attempt;
use super::http::Reply;

const MAX_CHECKS_NAMED: usize = 6;

/// What is wrong with the reply, and the next step. Nothing if it shows a healthy server.
pub fn fault_of(
    attempt: &Attempt,
    Reply { status, failed_checks }: &Reply,
) -> Option<(String, &'static str)> {
    let what = format!("the reply has status {status}");
    Some(match status {
        200..=399 => return None,
        // A client that shows no credentials asks only whether the server is there.
        401 | 403 if !attempt.has_credentials() => return None,
        401 => (
            format!("{what}: the server does not accept these credentials"),
            "Check that the client's certificate or token is current, and is this cluster's",
        ),
        403 if attempt.asks_for_health() => (
            format!("{what}: the server is still starting, or does not let this user see its health"),
            "If it lasts, read the API server's log, and check the ClusterRoleBinding system:public-info-viewer",
        ),
        403 => return None,
        _ if !failed_checks.is_empty() => {
            let mut names: Vec<_> = failed_checks.iter().take(MAX_CHECKS_NAMED).cloned().collect();
            let more = failed_checks.len() - names.len();
            names.extend((more > 0).then(|| format!("and {more} more")));
            let hint = match failed_checks.iter().any(|name| name.starts_with("etcd")) {
                true if attempt.is_local() => "The server cannot use etcd; see `hostkeel status etcd`",
                true => "The server cannot use etcd; run `hostkeel status` on the control-plane nodes",
                false => "The network is fine; the server's log says why these checks fail",
            };
            (format!("{what}, and these checks failed: {}", names.join(", ")), hint)
        }
        502..=504 if !attempt.is_local() => {
            (what, "Read the server's log. If this is a load balancer, check that it has a healthy backend")
        }
        500.. => (what, "The network is fine; read the server's log"),
        _ => (what, "The network is fine; check the URL's path, and read the server's log"),
    })
}

/// For a reply with no fault.
pub fn describe(attempt: &Attempt, Reply { status, .. }: &Reply) -> String {
    let why = match status {
        401 | 403 if attempt.has_credentials() => {
            ": the server refuses this identity, so its readiness was not seen"
        }
        401 | 403 => ": the server wants credentials, so its readiness was not seen",
        _ => "",
    };
    format!("the reply has status {status}{why}")
}
