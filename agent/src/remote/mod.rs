//! Other people's services.

pub mod azure;
mod error;
pub mod etcd;
pub mod http;
#[allow(dead_code)]
pub mod kubeconfig;
pub mod kubernetes;
pub mod objects;
pub mod openstack;
pub mod s3;
pub mod tls;
pub mod webhook;

use std::time::Duration;

pub use error::{Error, quote};
use jiff::Timestamp;
use secrecy::SecretString;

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
    /// What a Keystone token gives access to.
    pub cloud: Option<openstack::Cloud>,
}
