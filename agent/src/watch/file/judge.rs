//! Judges a file section.

use std::time::Duration;

use jiff::Timestamp;

use super::content::{Certificate, Content};
use super::source::State;
use crate::duration::{DAY, human};
use crate::health::{Reason, Verdict};
use crate::watch::file::config::File;

const WARN_BEFORE: Duration = DAY.saturating_mul(30);

pub struct Seen<'a> {
    pub source: &'a State,
    pub good: Option<&'a Content>,
    /// The source is a token or credentials.
    pub is_secret: bool,
    /// That of the first target that has one.
    pub fault: Option<Verdict>,
}

pub fn judge(config: &File, seen: Seen, now: Timestamp) -> Verdict {
    let source = config.source.display();
    let kept = match (seen.good, &seen.fault) {
        (None, _) => "there is no good copy",
        (Some(_), None) => "the last good copy is kept",
        (Some(_), Some(fault)) => &fault.message,
    };
    let missing = |why: &str, hint| Verdict::new(Reason::SourceMissing, format!("{why}; {kept}"), hint);
    match seen.source {
        State::Absent => {
            let verdict = missing(&format!("{source} does not exist"), "Restore it, or correct `source`");
            verdict.may_yet_arrive()
        }
        State::Unusable(why) => missing(why, "Put a whole, readable file there"),
        State::Changing => Verdict::new(
            Reason::CheckFailed,
            format!("{source} keeps changing; {kept}"),
            "Find what writes to it",
        ),
        State::Good => seen.fault.unwrap_or_else(|| {
            let targets: Vec<_> = config.targets.iter().map(|target| target.to_string_lossy()).collect();
            let published = format!("{source} is published at {}", targets.join(", "));
            let expiry = seen
                .good
                .and_then(|good| good.first_to_matter.as_ref())
                .map(|it| judge_expiry(&published, it, now));
            let exposed = (seen.is_secret && config.access.mode & 0o004 != 0).then(|| {
                let message = format!(
                    "{published}; it holds a token or credentials, and every user can read the copies"
                );
                Verdict::new(
                    Reason::Insecure,
                    message,
                    "Set `mode`, such as \"0640\", with `owner` or `group`",
                )
            });
            Verdict::worst(expiry.into_iter().chain(exposed)).unwrap_or_else(|| Verdict::ok(published))
        }),
    }
}

fn judge_expiry(published: &str, Certificate { subject, ends, .. }: &Certificate, now: Timestamp) -> Verdict {
    let (gap, renew) = (now.duration_until(*ends).unsigned_abs(), "Renew the certificate at the source");
    let message = |what: String| format!("{published}; the certificate {subject} {what}");
    if *ends < now {
        Verdict::new(Reason::CertExpired, message(format!("expired {} ago", human(gap))), renew)
    } else if gap < WARN_BEFORE {
        Verdict::new(Reason::CertExpiring, message(format!("expires in {}", human(gap))), renew)
    } else {
        Verdict::ok(message(format!("expires in {}", human(gap))))
    }
}

#[cfg(test)]
mod tests {
    use super::super::content::Role;
    use super::*;
    use crate::config::Access;

    #[test]
    fn the_source_outranks_the_targets_and_those_the_certificate() {
        let access = Access::own(0o644);
        let config =
            File { source: "/s".into(), targets: vec![], access, mode_is_default: true, allow_disk: false };
        let month = 30 * 86400;
        for (source, failing, left, expected) in [
            (State::Good, false, month, Reason::Ok),
            (State::Good, false, month - 1, Reason::CertExpiring),
            (State::Good, false, 0, Reason::CertExpiring),
            (State::Good, false, -1, Reason::CertExpired),
            (State::Good, true, -1, Reason::PublishFailed),
            (State::Absent, true, -1, Reason::SourceMissing),
            (State::Unusable(String::new()), false, month, Reason::SourceMissing),
            (State::Changing, false, month, Reason::CheckFailed),
        ] {
            let ends = Timestamp::from_second(left).unwrap();
            let first_to_matter = Some(Certificate { subject: String::new(), ends, role: Role::Root });
            let good = Content { bytes: Vec::new(), is_pem: true, holds_key: false, first_to_matter };
            let fault = failing.then(|| Verdict::new(Reason::PublishFailed, "", ""));
            let verdict = judge(
                &config,
                Seen { source: &source, good: Some(&good), is_secret: false, fault },
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(verdict.reason, expected, "{source:?} {left}");
        }
    }
}
