//! A token that we hold, and when it dies.

use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::duration::{SECOND, human};
use crate::host::clock::Uptime;
use crate::remote::openstack::Cloud;
use crate::remote::{CredentialEnd, Issued, Origin};

pub(super) const HANDOVER: Duration = Duration::from_secs(2);

/// Tokens with a large catalog or many groups reach a few KiB.
const MAX_TOKEN_BYTES: usize = 64 << 10;

/// Clocks that seem this close agree: an issuer rounds its time, and its reply takes a while.
const SAME_CLOCK: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    #[serde(serialize_with = "expose")]
    pub secret: SecretString,
    /// By the issuer's clock.
    pub expires_at: Timestamp,
    /// From issue to expiry, where the issuer tells.
    pub lifetime: Option<Duration>,
    /// When it dies, whatever the host's wall clock says.
    pub deadline: Uptime,
    /// When the issuer first, and last, answered with this very token.
    pub first_seen: Uptime,
    pub last_seen: Uptime,
    /// How far the issuer's clock was ahead of the host's.
    pub skew: SignedDuration,
    pub origin: Origin,
    #[serde(default)]
    pub credential_end: CredentialEnd,
}

fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}

impl Token {
    /// Works out the life of a token that has just arrived. `held` is the one from before.
    pub(super) fn accept(
        issued: Issued,
        held: Option<&Self>,
        now: Uptime,
        wall: Timestamp,
    ) -> anyhow::Result<Self> {
        let text = issued.secret.expose_secret();
        let is_well_formed =
            (1..=MAX_TOKEN_BYTES).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_well_formed, "the issuer gave an empty or malformed token");
        // `expires_in` may count from issue, so it only tells how late the issuer's clock is at least.
        let at_least = issued.expires_in.and_then(|life| issued.expires_at.checked_sub(life).ok());
        let issuer_now = issued.issuer_now.unwrap_or(wall).max(at_least.unwrap_or(Timestamp::MIN));
        let skew = issuer_now.duration_since(wall);
        let left = if skew.abs() <= SAME_CLOCK {
            issued.expires_at.duration_since(wall.max(issuer_now))
        } else {
            issued.expires_at.duration_since(issuer_now) - SignedDuration::from_secs(1)
        };
        let mut token = Self {
            lifetime: issued.issued_at.and_then(|at| issued.expires_at.duration_since(at).try_into().ok()),
            deadline: now + left.try_into().unwrap_or_default(),
            first_seen: now,
            last_seen: now,
            secret: issued.secret,
            expires_at: issued.expires_at,
            skew,
            origin: issued.origin,
            credential_end: issued.credential_end,
        };
        let repeated = held.filter(|held| held.is_same(&token));
        if let Some(held) = repeated {
            token.deadline = token.deadline.min(held.deadline);
            token.expires_at = token.expires_at.min(held.expires_at);
            token.first_seen = held.first_seen;
        }
        if token.is_live(now) || repeated.is_some() && token.has_just_died(now) {
            return Ok(token);
        }
        let ago = (now - token.deadline).max((-left).try_into().unwrap_or_default()).max(SECOND);
        bail!("the issuer gave a token that expired {} ago", human(ago))
    }

    /// What a client of a store needs of it.
    pub fn access(&self) -> (&SecretString, Option<&Cloud>) {
        (&self.secret, self.cloud())
    }

    /// What a Keystone token gives access to.
    pub fn cloud(&self) -> Option<&Cloud> {
        match &self.origin {
            Origin::Keystone(cloud) => Some(cloud),
            Origin::Imds { .. } | Origin::Entra { .. } => None,
        }
    }

    /// Whether every program on this host that logs in gets the same token, and not a new one.
    pub fn is_shared(&self) -> bool {
        match self.origin {
            Origin::Imds { .. } => true,
            Origin::Entra { .. } | Origin::Keystone(_) => false,
        }
    }

    pub fn is_live(&self, now: Uptime) -> bool {
        now < self.deadline
    }

    /// IMDS may give no new token until the old one has expired, so a short gap is no fault.
    pub fn has_just_died(&self, now: Uptime) -> bool {
        !self.is_live(now) && now < self.deadline + HANDOVER
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.secret.expose_secret() == other.secret.expose_secret()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_000_000;

    fn accept(
        secret: &str,
        expires_at: i64,
        date: Option<i64>,
        expires_in: u32,
        held: Option<&Token>,
        later: u32,
    ) -> anyhow::Result<Token> {
        let moment = |offset| Timestamp::from_second(NOW + offset).unwrap();
        let issued = Issued {
            secret: secret.into(),
            expires_at: moment(expires_at),
            issued_at: None,
            issuer_now: date.map(moment),
            expires_in: Some(expires_in * SECOND),
            origin: Origin::Keystone(Box::default()),
            credential_end: CredentialEnd::Never,
        };
        Token::accept(issued, held, Uptime(later * SECOND), moment(later.into()))
    }

    #[test]
    fn life_is_taken_from_the_issuers_own_times() {
        // (expires_on, Date, expires_in) as offsets from the host's clock, then life and skew.
        let rows = [
            (3600, Some(0), 3600, 3600, 0),
            (600, Some(0), 86400, 600, 0),
            (7200 + 3600, Some(7200), 3600, 3599, 7200),
            (-7200 + 3600, Some(-7200), 3600, 3599, -7200),
            (7200 + 3600, None, 3600, 3599, 7200),
        ];
        for (expires_at, date, expires_in, life, skew) in rows {
            let token = accept("t", expires_at, date, expires_in, None, 0).unwrap();
            assert_eq!((token.deadline.0.as_secs(), token.skew.as_secs()), (life, skew));
        }
    }

    #[test]
    fn an_empty_malformed_or_expired_token_is_refused() {
        for (secret, expires_at) in [("", 60), ("a\r\nHeader: b", 60), ("t", -60), ("t", 0)] {
            assert!(accept(secret, expires_at, Some(0), 60, None, 0).is_err(), "{secret:?} {expires_at}");
        }
    }

    #[test]
    fn a_repeated_token_never_gains_life() {
        let first = accept("t", 60, Some(0), 60, None, 0).unwrap();
        let again = accept("t", 90, Some(30), 60, Some(&first), 30).unwrap();
        assert_eq!((again.deadline, again.expires_at), (first.deadline, first.expires_at));
        assert_eq!(
            accept("t", 130, Some(70), 60, Some(&again), 70).unwrap_err().to_string(),
            "the issuer gave a token that expired 10s ago"
        );
    }
}
