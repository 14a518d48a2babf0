//! Keystone as an issuer.

mod failure;
mod files;
mod lockout;
mod refusals;
mod warning;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use self::files::Files;
use self::lockout::Lockout;
use super::Token;
use super::issuer::{Failure, Issuer};
use crate::health::Verdict;
use crate::host::changes::Changes;
use crate::host::store::Store;
use crate::remote::openstack::credentials::{self, Credentials, Method};
use crate::remote::openstack::keystone::{self, LoginError};
use crate::remote::{self, Issued};
use crate::text::printable;

pub(super) struct Keystone {
    files: Files,
    verify_every: Duration,
    runtime_dir: PathBuf,
    store: Store,
    /// What holds our password back, while it does.
    resting: Option<Lockout>,
}

impl Keystone {
    pub fn new(
        config: crate::token::config::Keystone,
        runtime_dir: &Path,
        store: Store,
        changes: Changes,
    ) -> Self {
        Self {
            verify_every: config.verify_every,
            files: Files::new(config, changes),
            runtime_dir: runtime_dir.into(),
            store,
            resting: None,
        }
    }
}

impl Issuer for Keystone {
    fn identity(&self) -> Option<String> {
        // The region, the interface and the CA too, since a token is adopted with its endpoints.
        let credentials @ Credentials { region, interface, tls, .. } = self.files.credentials()?;
        Some(format!("{} {:?}", keystone::who(credentials), (region, interface, tls)))
    }

    fn proof_mark(&self) -> Option<u16> {
        self.files.proof_mark()
    }

    async fn fetch(&mut self, insist: bool) -> Result<Issued, Failure> {
        let credentials = self.files.credentials().ok_or_else(|| failure::unusable(self.files.trouble()))?;
        if !matches!(credentials.method, Method::Password { .. }) {
            return keystone::login(credentials).await.map_err(|error| failure::of_login(error, credentials));
        }
        let (identity, password) = (keystone::who(credentials), credentials.secret.expose());
        let lockout = Lockout::new(&identity, password, &self.runtime_dir, self.store.clone());
        let result = guarded_login(credentials, &lockout, insist).await;
        self.resting = Some(lockout).filter(|lockout| !lockout.wait().is_zero());
        result
    }

    fn verify_every(&self) -> Option<Duration> {
        Some(self.verify_every)
    }

    async fn is_alive(&mut self, token: &Token) -> Option<bool> {
        keystone::is_alive(token.cloud.as_ref()?, &token.secret).await
    }

    async fn disturbed(&self) {
        self.files.disturbed().await;
    }

    async fn reload(&mut self) -> bool {
        let is_new = self.files.reload().await;
        for doubt in self.files.credentials().iter().filter(|_| is_new).flat_map(|new| &new.doubts) {
            tracing::warn!("{}", printable(doubt));
        }
        // A good login by another section ends our wait too.
        self.resting.take_if(|lockout| lockout.wait().is_zero()).is_some() || is_new
    }

    fn warning(&self, token: &Token) -> Option<Verdict> {
        let now = Timestamp::now().checked_add(token.skew).ok()?;
        let trouble = self.files.trouble().map(|trouble| (trouble, self.files.credentials().is_some()));
        warning::judge(trouble, token.cloud.as_ref()?, now)
    }
}

async fn guarded_login(
    credentials: &Credentials,
    lockout: &Lockout,
    insist: bool,
) -> Result<Issued, Failure> {
    let _turn = lockout.take_turn().await;
    let wait = lockout.wait();
    if !wait.is_zero() && !insist {
        return Err(failure::resting(credentials, wait));
    }
    match keystone::login(credentials).await {
        Ok(issued) => {
            lockout.note_accepted().await;
            Ok(issued)
        }
        Err(error @ LoginError::Refused(_)) => {
            lockout.note_refused().await;
            Err(Failure { retry_after: Some(lockout.wait()), ..failure::of_login(error, credentials) })
        }
        Err(error) => Err(failure::of_login(error, credentials)),
    }
}

/// For `validate`: reads the credentials and the files that they name, and gives any warnings.
pub fn validate(config: &crate::token::config::Keystone) -> Result<Vec<String>, remote::Error> {
    let Credentials { mut doubts, tls, .. } = credentials::load(config)?;
    doubts.extend(tls.insecure.then(|| warning::INSECURE.into()));
    Ok(doubts)
}
