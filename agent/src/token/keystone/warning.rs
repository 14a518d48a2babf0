//! What is amiss although the token is live.

use std::time::Duration;

use jiff::Timestamp;

use crate::duration::{DAY, human};
use crate::health::{Reason, Verdict};
use crate::remote;
use crate::remote::openstack::Cloud;

pub const INSECURE: &str = "the credentials turn off the check of the cloud's TLS certificates";

const NOTICE: Duration = DAY.saturating_mul(7);

/// `trouble` is why the credential files cannot be used, and whether earlier credentials are held.
/// `now` is by Keystone's clock.
pub fn judge(trouble: Option<(&remote::Error, bool)>, cloud: &Cloud, now: Timestamp) -> Option<Verdict> {
    if let Some((trouble, has_earlier)) = trouble {
        let (outlook, hint) = if has_earlier {
            (
                "what was read before stays in use",
                "Mend the file before a restart, or a change to the section",
            )
        } else {
            ("no new token can be had", "Mend the file before the token expires")
        };
        return Some(Verdict::new(
            Reason::RefreshFailing,
            format!("{trouble}; {outlook}"),
            format!("{hint}; `hostkeel validate` checks it"),
        ));
    }
    let left = |end: Timestamp| Duration::try_from(end.duration_since(now)).unwrap_or_default();
    if let Some(end) = cloud.credential_expires_at.filter(|end| left(*end) <= NOTICE) {
        return Some(Verdict::new(
            Reason::CredentialExpiring,
            format!("the password or application credential ends in {}, at {end:.0}", human(left(end))),
            "Make a new one and put it in the credentials file; it is picked up at once",
        ));
    }
    let hint = "Name the cloud's CA as `ca` in the token's section, which turns the check back on";
    cloud.tls.insecure.then(|| Verdict::new(Reason::Insecure, INSECURE, hint))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Tls;

    #[test]
    fn the_gravest_warning_wins() {
        let (now, broken) = (Timestamp::UNIX_EPOCH, remote::Error::Failed("broken".into()));
        for (trouble, days_left, insecure, expected) in [
            (None, None, false, None),
            (None, Some(8), false, None),
            (None, Some(8), true, Some(Reason::Insecure)),
            (None, Some(7), true, Some(Reason::CredentialExpiring)),
            (None, Some(-1), false, Some(Reason::CredentialExpiring)),
            (Some((&broken, true)), Some(1), true, Some(Reason::RefreshFailing)),
        ] {
            let cloud = Cloud {
                credential_expires_at: days_left
                    .map(|days: i64| Timestamp::from_second(days * 86400).unwrap()),
                tls: Tls { insecure, ..Tls::default() },
                ..Cloud::default()
            };
            assert_eq!(judge(trouble, &cloud, now).map(|verdict| verdict.reason), expected);
        }
    }
}
