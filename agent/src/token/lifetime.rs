//! A token that we hold, and when it dies.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::host::clock::Uptime;
use crate::remote::openstack::Cloud;

const HANDOVER: Duration = Duration::from_secs(2);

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
    pub cloud: Option<Cloud>,
}

fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}

impl Token {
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
