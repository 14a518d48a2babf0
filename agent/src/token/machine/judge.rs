//! A token's condition.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Machine;
use crate::duration::{MINUTE, SECOND, human};
use crate::health::{Fault, Findings, Gauge, Reason};
use crate::host::clock::Uptime;
use crate::remote::CredentialEnd;
use crate::token::Token;
use crate::token::issuer::{Failure, FailureKind};
use crate::token::keystone::INSECURE;

/// Services commonly allow five minutes, so this warns in good time.
const MAX_SKEW: Duration = MINUTE;

const REPLACE_HINT: &str = "Make a new one and put it in the credentials file; it is picked up at once";

impl Machine {
    /// `None` while an attempt that will decide it is under way.
    pub fn judge(&self, now: Uptime, wall: Timestamp) -> Option<Findings> {
        let failure = self.outcome.as_ref().err().map(|failure| self.explain(failure, wall));
        let next_try = match self.schedule.due - now {
            Duration::ZERO => "trying again now".into(),
            gap => format!("next try in {}", human(gap.max(SECOND))),
        };
        let token = self.token().map(|token| &**token);
        let mut findings = match token.filter(|token| token.is_live(now)) {
            Some(token) => self.with_live_token(token, failure, &next_try, now, wall),
            // What only a live token shows, such as its credential's end, may still stand.
            None => Findings::unknown(without_live_token(token, failure, &next_try, now)?),
        };
        findings.faults.extend(self.publish_error.as_ref().map(|error| {
            let hint = "Check that runtime_dir has free space, and that the agent may set the files' owner";
            Fault::new(Reason::PublishFailed, error, hint)
        }));
        findings.faults.extend(self.hook.error.as_ref().map(|error| {
            let hint = "Fix the hook. It is tried again, and `hostkeel refresh` runs it now";
            Fault::new(Reason::HookFailed, format!("on_change: {error}"), hint)
        }));
        findings.faults.extend(self.pinned.clone());
        if let Some(token) = token {
            findings.figure(Gauge::TokenExpiry, token.expires_at.as_second() as f64);
        }
        if let Some(end) = token.and_then(|token| token.credential_end.at()) {
            findings.figure(Gauge::CredentialExpiry, end.as_second() as f64);
        }
        Some(findings)
    }

    fn with_live_token(
        &self,
        token: &Token,
        failure: Option<Failure>,
        next_try: &str,
        now: Uptime,
        wall: Timestamp,
    ) -> Findings {
        let left = human(token.deadline - now);
        let faults = [
            failure.map(|Failure { message, hint, .. }| {
                Fault::new(Reason::RefreshFailing, format!("{message}; the token has {left} left; {next_try}"), hint)
            }),
            self.verification.rejects_new_tokens.then(|| {
                let message = "the issuer rejects the tokens that it has just given";
                let hint = "Check that all Keystone servers have the same token keys and the right time, and try `hostkeel refresh`";
                Fault::new(Reason::RefreshFailing, message, hint).with_key("new tokens").cluster_wide()
            }),
            self.unusable_credentials(),
            clock_skew(token, &left),
            token.cloud().filter(|cloud| cloud.tls.insecure).map(|_| {
                let hint = "Name the cloud's CA as `ca` in the token's section, which turns the check back on";
                Fault::new(Reason::Insecure, INSECURE, hint)
            }),
        ];
        self.credential_end(token, &left, wall).with(faults.into_iter().flatten())
    }

    /// How soon to judge again, and to check the files. The message counts down, in ever finer units.
    pub fn check_interval(&self, now: Uptime) -> Duration {
        let token = self.token().filter(|_| self.outcome.is_ok() && self.is_published());
        token.map_or(SECOND, |token| ((token.deadline - now) / 120).clamp(SECOND, 30 * SECOND))
    }

    /// Keystone refuses an expired credential just as it refuses a wrong one, but we may know its end.
    fn explain(&self, failure: &Failure, wall: Timestamp) -> Failure {
        let record = self.record.as_ref().filter(|record| record.fingerprint == self.credentials.fingerprint);
        match record.map(|record| (&record.token, &record.token.credential_end)) {
            Some((token, CredentialEnd::At(end)))
                if failure.kind == FailureKind::Rejected && time_until(*end, token, wall) <= SECOND =>
            {
                let message = format!("the credential expired at {end:.0}; {}", failure.message);
                Failure::new(failure.kind, message, REPLACE_HINT)
            }
            _ => failure.clone(),
        }
    }

    fn unusable_credentials(&self) -> Option<Fault> {
        let error = self.credentials.error.as_ref()?;
        let (outlook, deadline) = match self.credentials.identity {
            Some(_) => ("what was read before stays in use", "a restart, or a change to the section"),
            // The failed attempt says the same.
            None if self.outcome.is_err() => return None,
            None => ("no new token can be fetched", "the token expires"),
        };
        let hint = format!("Fix the file before {deadline}; `hostkeel validate` checks it");
        Some(Fault::new(Reason::RefreshFailing, format!("{error}; {outlook}"), hint).with_key("credentials"))
    }

    fn credential_end(&self, token: &Token, left: &str, wall: Timestamp) -> Findings {
        let end = match &token.credential_end {
            CredentialEnd::Never => return Findings::new(format!("expires in {left}")),
            CredentialEnd::Unknown(why) => {
                return Findings::new(format!(
                    "expires in {left}; the credential's expiry is unknown: {why}"
                ));
            }
            CredentialEnd::At(end) => *end,
        };
        let remaining = time_until(end, token, wall);
        let message = match remaining {
            Duration::ZERO => format!("the credential expired at {end:.0}, and the token has {left} left"),
            _ => format!("the credential expires in {}, at {end:.0}", human(remaining)),
        };
        if remaining <= self.settings.warn_before {
            return Fault::new(Reason::CredentialExpiring, message, REPLACE_HINT).cluster_wide().into();
        }
        Findings::new(format!("expires in {left}; {message}"))
    }
}

/// By the issuer's clock.
fn time_until(end: Timestamp, token: &Token, wall: Timestamp) -> Duration {
    SignedDuration::saturating_sub(end.duration_since(wall), token.skew).try_into().unwrap_or_default()
}

fn clock_skew(token: &Token, left: &str) -> Option<Fault> {
    let skew = Some(token.skew.unsigned_abs()).filter(|skew| *skew > MAX_SKEW)?;
    let side = if token.skew.is_positive() { "behind" } else { "ahead of" };
    // Rounds, since two hours measured over a network are 7,199 seconds.
    let skew = human(skew + MAX_SKEW / 12);
    let message = format!("this host's clock is {skew} {side} the issuer's; the token expires in {left}");
    Some(Fault::new(Reason::ClockSkew, message, "Check time synchronisation with `timedatectl`"))
}

fn without_live_token(
    dead: Option<&Token>,
    failure: Option<Failure>,
    next_try: &str,
    now: Uptime,
) -> Option<Fault> {
    let loss = match dead {
        Some(token) => format!("the token expired, or was revoked, {} ago", human(now - token.deadline)),
        None => "there is no token yet".into(),
    };
    let Some(Failure { kind, message, hint, .. }) = failure else {
        let message = format!("{loss}; the issuer has not answered yet");
        let is_overdue = dead.is_some_and(|token| !token.has_just_died(now));
        return is_overdue
            .then(|| Fault::new(Reason::Expired, message, "Check the network path to the issuer"));
    };
    let fault = |reason| Fault::new(reason, format!("{message}; {loss}; {next_try}"), hint);
    Some(match (kind, dead) {
        (FailureKind::Rejected, _) => fault(Reason::Rejected),
        (FailureKind::Absent | FailureKind::Other, Some(_)) => fault(Reason::Expired),
        (FailureKind::Absent, None) => fault(Reason::Missing).may_yet_arrive(),
        (FailureKind::Other, None) => fault(Reason::Missing),
    })
}
