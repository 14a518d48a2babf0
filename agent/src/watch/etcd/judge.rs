//! The faults of a member that does not answer or serve, of its alarms, and of its keys.

use super::look::{NoStatus, NotServing};
use crate::health::{Reason, Verdict};
use crate::remote::Error;
use crate::remote::etcd::encryption::Tally;

/// `None` where an expired certificate is the whole cause.
pub fn no_status(failure: &NoStatus, has_expired_certificate: bool) -> Option<Verdict> {
    let (reason, hint) = match failure {
        NoStatus::OnlyGrpc(_) => {
            (Reason::CheckFailed, "Set `url` to the address in etcd's --listen-client-http-urls")
        }
        NoStatus::Failed(Error::Tls { .. }) if has_expired_certificate => return None,
        NoStatus::Failed(Error::Tls { .. }) => {
            (Reason::Unhealthy, "Compare `ca`, `cert` and `key` with the certificates in etcd's flags")
        }
        NoStatus::Failed(_) => {
            (Reason::Unhealthy, "Check that etcd runs and listens at `url`, and read its log")
        }
    };
    Some(Verdict::new(reason, failure.to_string(), hint))
}

pub fn not_serving(failure: &NotServing) -> Verdict {
    let hint = "Check the other members and this member's disk, and read its log";
    Verdict::new(Reason::Unhealthy, failure.to_string(), hint)
}

pub fn alarms(alarms: &[String]) -> Option<Verdict> {
    let hint =
        "For NOSPACE, compact and defragment; for CORRUPT, replace that member; then `etcdctl alarm disarm`";
    let message = format!("etcd has raised the alarm {}", alarms.join(", and "));
    (!alarms.is_empty()).then(|| Verdict::new(Reason::Alarm, message, hint))
}

pub fn keys(tally: &Tally) -> impl Iterator<Item = Verdict> {
    let unknown = "Put that key back into the config, in the rule for that resource";
    let wrong = "Put the original key back; compare the file with those of the other control-plane nodes";
    [
        tally.unknown_keys().map(|message| Verdict::new(Reason::UnknownEncryptionKey, message, unknown)),
        tally.wrong_keys().map(|message| Verdict::new(Reason::WrongEncryptionKey, message, wrong)),
    ]
    .into_iter()
    .flatten()
}

pub fn not_seen(what: &str, error: &Error) -> Verdict {
    let hint = "Check that `url` is the member's own client port, and read its log";
    Verdict::new(Reason::CheckFailed, format!("{what} could not be checked: {error}"), hint)
}
