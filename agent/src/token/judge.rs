//! A token's condition.

use std::rc::Rc;
use std::time::Duration;

use super::Token;
use super::issuer::{Failure, FailureKind};
use crate::duration::{MINUTE, SECOND, human};
use crate::health::{Reason, Verdict};
use crate::host::clock::Uptime;

/// Services commonly allow five minutes, so this warns in good time.
const TOLERATED_SKEW: Duration = MINUTE;

#[derive(Default)]
pub(super) struct Seen {
    /// The newest token, live or not.
    pub token: Option<Rc<Token>>,
    /// Of the last attempt, if it failed.
    pub failure: Option<Failure>,
    pub next_try: Uptime,
    pub publish_error: Option<String>,
    pub hook_error: Option<String>,
    pub issuer_warning: Option<Verdict>,
}

/// `None` while an attempt that will decide it is under way.
pub(super) fn judge(seen: &Seen, now: Uptime) -> Option<Verdict> {
    let failing = seen.failure.as_ref().map(|failure| {
        let next = match seen.next_try - now {
            Duration::ZERO => "trying again now".into(),
            gap => format!("next try in {}", human(gap.max(SECOND))),
        };
        (failure, next)
    });
    let Some(token) = seen.token.as_ref().filter(|token| token.is_live(now)) else {
        return judge_without_live_token(seen.token.as_deref(), failing, now);
    };
    let left = human(token.deadline - now);
    let warning = seen.issuer_warning.clone();
    Some(if let Some(error) = &seen.publish_error {
        Verdict::new(
            Reason::PublishFailed,
            error,
            "Check that runtime_dir has free space, and that the agent may set the files' owner",
        )
    } else if let Some((failure, next)) = failing {
        Verdict::new(
            Reason::RefreshFailing,
            format!("{}; the token has {left} left; {next}", failure.message),
            &failure.hint,
        )
    } else if let Some(warning) = warning.clone().filter(|warning| warning.reason == Reason::RefreshFailing) {
        warning
    } else if let Some(error) = &seen.hook_error {
        Verdict::new(
            Reason::HookFailed,
            format!("on_change: {error}"),
            "Mend the hook; `hostkeel refresh` runs it again",
        )
    } else if token.skew.unsigned_abs() > TOLERATED_SKEW {
        let side = if token.skew.is_positive() { "behind" } else { "ahead of" };
        // Rounds, since two hours measured over a network are 7,199 seconds.
        let skew = human(token.skew.unsigned_abs() + TOLERATED_SKEW / 12);
        let message = format!("this host's clock is {skew} {side} the issuer's; the token expires in {left}");
        Verdict::new(Reason::ClockSkew, message, "Check time synchronisation with `timedatectl`")
    } else {
        warning.unwrap_or_else(|| Verdict::ok(format!("expires in {left}")))
    })
}

fn judge_without_live_token(
    dead: Option<&Token>,
    failing: Option<(&Failure, String)>,
    now: Uptime,
) -> Option<Verdict> {
    let loss = match dead {
        Some(token) => format!("the token expired, or was revoked, {} ago", human(now - token.deadline)),
        None => "there is no token yet".into(),
    };
    let Some((failure, next)) = failing else {
        let overdue = dead.is_some_and(|token| !token.has_just_died(now));
        return overdue.then(|| {
            Verdict::new(
                Reason::Expired,
                format!("{loss}; the issuer has not answered yet"),
                "Check the way to the issuer",
            )
        });
    };
    let verdict =
        |reason| Verdict::new(reason, format!("{}; {loss}; {next}", failure.message), &failure.hint);
    Some(match failure.kind {
        FailureKind::Rejected => verdict(Reason::Rejected),
        _ if dead.is_some() => verdict(Reason::Expired),
        FailureKind::Absent => verdict(Reason::Missing).may_yet_arrive(),
        FailureKind::Other => verdict(Reason::Missing),
    })
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};

    use super::*;

    fn seen(deadline: Option<u32>, failure: Option<FailureKind>) -> Seen {
        let token = |deadline| Token {
            secret: "t".into(),
            expires_at: Timestamp::UNIX_EPOCH,
            lifetime: None,
            deadline: Uptime(deadline * SECOND),
            first_seen: Uptime::default(),
            last_seen: Uptime::default(),
            skew: SignedDuration::ZERO,
            cloud: None,
        };
        let failure = failure.map(|kind| Failure {
            kind,
            message: "IMDS answers 503".into(),
            hint: String::new(),
            retry_after: None,
        });
        Seen {
            token: deadline.map(token).map(Rc::new),
            failure,
            next_try: Uptime(140 * SECOND),
            ..Seen::default()
        }
    }

    #[test]
    fn the_first_reason_that_applies_wins() {
        use FailureKind::{Other, Rejected};
        let error = || Some(String::new());
        let rows = [
            (seen(None, None), None),
            (seen(Some(99), None), None),
            (seen(Some(90), None), Some(Reason::Expired)),
            (seen(Some(99), Some(Other)), Some(Reason::Expired)),
            (seen(Some(99), Some(Rejected)), Some(Reason::Rejected)),
            (seen(None, Some(Other)), Some(Reason::Missing)),
            (Seen { publish_error: error(), ..seen(Some(200), Some(Other)) }, Some(Reason::PublishFailed)),
            (Seen { hook_error: error(), ..seen(Some(200), Some(Rejected)) }, Some(Reason::RefreshFailing)),
            (Seen { hook_error: error(), ..seen(Some(200), None) }, Some(Reason::HookFailed)),
            (seen(Some(200), None), Some(Reason::Ok)),
        ];
        for (row, (seen, reason)) in rows.iter().enumerate() {
            assert_eq!(judge(seen, Uptime(100 * SECOND)).map(|verdict| verdict.reason), *reason, "row {row}");
        }
    }

    #[test]
    fn a_failing_refresh_tells_the_cause_the_time_left_and_the_next_try() {
        let verdict = judge(&seen(Some(1200), Some(FailureKind::Other)), Uptime(100 * SECOND)).unwrap();
        assert_eq!(verdict.message, "IMDS answers 503; the token has 18m left; next try in 40s");
    }
}
