//! Other people's services.

pub mod azure;
pub mod cri;
mod error;
pub mod etcd;
mod grpc;
pub mod http;
pub mod kubeconfig;
pub mod kubernetes;
pub mod objects;
pub mod openstack;
pub mod s3;
pub mod tls;
pub mod webhook;

use std::hash::{Hash, Hasher};
use std::time::Duration;

pub use error::{Error, quote};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

/// A token, with what its issuer said about time.
#[derive(Clone, Debug)]
pub struct Issued {
    pub secret: SecretString,
    /// By the issuer's clock.
    pub expires_at: Timestamp,
    /// By the issuer's clock. For a cached token it lies well before the reply.
    pub issued_at: Option<Timestamp>,
    /// The issuer's clock as it replied, rounded down to a second.
    pub issuer_now: Option<Timestamp>,
    /// The most life that it can have left, whatever the clocks say.
    pub expires_in: Option<Duration>,
    pub origin: Origin,
    pub credential_end: CredentialEnd,
}

/// Who issued a token, and for what.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Imds {
        resource: String,
        #[serde(default)]
        identity: azure::imds::Identity,
    },
    Entra {
        resource: String,
        client_id: String,
    },
    Keystone(Box<openstack::Cloud>),
}

/// When the password, secret or certificate that got a token ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CredentialEnd {
    #[default]
    Never,
    At(Timestamp),
    /// With the reason.
    Unknown(String),
}

impl CredentialEnd {
    pub fn at(&self) -> Option<Timestamp> {
        if let Self::At(end) = self { Some(*end) } else { None }
    }
}

/// A secret that can be compared, but not printed.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.expose().hash(hasher);
    }
}
