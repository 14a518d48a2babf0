//! What a token's task needs from its issuer.

use std::hash::Hash;
use std::time::Duration;

use super::Token;
use super::credential_files::CredentialFiles;
use super::files::Record;
use crate::host::changes::Changes;
use crate::remote::Issued;

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub hint: String,
    /// The issuer must be left alone for this long: `Retry-After`, or a refused password.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// The issuer refuses the identity or the credentials.
    Rejected,
    /// A file that we need is not there, as on a first boot.
    Absent,
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString, hint: &str) -> Self {
        Self { kind, message: message.to_string(), hint: hint.into(), retry_after: None }
    }
}

pub trait Issuer {
    /// Its hash must change with the secret.
    type Credentials: PartialEq + Hash + Send + 'static;

    fn credential_files(&self, changes: &Changes) -> CredentialFiles<Self::Credentials>;

    /// Names, without any secret, whose token these would get. A token is adopted only under the same name.
    fn identity(&self, credentials: &Self::Credentials) -> String;

    /// Whether to adopt a stored token while the credentials cannot be read.
    fn may_have_issued(&self, record: &Record) -> bool;

    /// One bounded attempt. With `force`, an operator asked, so even a refused password is tried.
    async fn fetch(&mut self, credentials: &Self::Credentials, force: bool) -> Result<Issued, Failure>;

    /// Whether the issuer still accepts `token`; `None` if it did not say.
    async fn is_alive(&self, _token: &Token) -> Option<bool> {
        None
    }

    /// Follows each read of the credentials. True if a login is worth trying at once.
    fn should_retry_now(&mut self, new_credentials: Option<&Self::Credentials>) -> bool {
        new_credentials.is_some()
    }
}
