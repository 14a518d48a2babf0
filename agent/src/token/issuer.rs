//! What a token's worker needs from Azure or Keystone.

use std::time::Duration;

use super::Token;
use crate::health::Verdict;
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
    /// The issuer said no to who we are.
    Rejected,
    /// A file that we need is not there, as on a first boot.
    Absent,
    Other,
}

pub trait Issuer {
    /// Names, without any secret, whose token [`Self::fetch`] would get. A token is adopted only
    /// under the same name. `None` while that cannot be told.
    fn identity(&self) -> Option<String>;

    /// Changes with what proves the identity. 16 bits of a hash, too few to confirm a guess.
    fn proof_mark(&self) -> Option<u16> {
        None
    }

    /// One bounded attempt. With `insist`, an operator asked, so even a refused password is tried.
    async fn fetch(&mut self, insist: bool) -> Result<Issued, Failure>;

    /// How often to call [`Self::is_alive`].
    fn verify_every(&self) -> Option<Duration> {
        None
    }

    /// Whether the issuer still honours `token`; `None` if it did not say.
    async fn is_alive(&mut self, _token: &Token) -> Option<bool> {
        None
    }

    /// Resolves when the credentials may have changed. Must be cancel-safe.
    async fn disturbed(&self) {
        std::future::pending().await
    }

    /// Reads the credentials: at the start, when disturbed, and every half minute.
    /// True if they are new, and so worth a fetch at once.
    async fn reload(&mut self) -> bool {
        false
    }

    /// What to warn of while `token` is live and the last fetch went well.
    fn warning(&self, _token: &Token) -> Option<Verdict> {
        None
    }
}
