//! How long each kind of fault waits for its page.

use std::time::Duration;

use crate::config::Paging;
use crate::duration::SECOND;
use crate::health::{Reason, State};

/// An outage waits no longer, whatever the config says. With the time to see it, its page leaves within a minute.
pub const OUTAGE_WAIT: Duration = SECOND.saturating_mul(30);

/// Whether something does not answer or cannot be reached, as it also does for a moment when it restarts.
pub fn is_no_answer(reason: Reason) -> bool {
    use Reason::*;
    let endpoint = matches!(reason, DnsFailed | Refused | TimedOut | TlsFailed | BadStatus | Missing);
    let network = matches!(reason, NoRoute | WrongRoute | RouteMissing | LinkDown | DeadGateway);
    endpoint || network || matches!(reason, Unhealthy | NotRunning | CrashLooping | NoLeader | NodeNotReady)
}

pub fn wait(reason: Reason, rules: &Paging) -> Duration {
    use Reason::*;
    match reason {
        _ if is_no_answer(reason) => rules.no_answer_wait,
        // Time is running out, or damage is done.
        CertExpiring | CredentialExpiring | TokenExpiring | NearQuota | RolledBack | FsErrors => {
            Duration::ZERO
        }
        _ if reason.state() == State::Fail => Duration::ZERO,
        _ => rules.warning_wait,
    }
}
