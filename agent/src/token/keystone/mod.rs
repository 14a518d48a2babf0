//! Keystone as an issuer.

mod lockout;
mod warning;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use self::lockout::Lockout;
use super::Token;
use super::issuer::{Failure, FailureKind, Issuer};
use crate::config;
use crate::duration::human;
use crate::health::Verdict;
use crate::host::changes::{Changes, Subscription};
use crate::host::store::Store;
use crate::host::unblock;
use crate::remote::openstack::credentials::{self, Credentials, Method};
use crate::remote::openstack::keystone::{self, LoginError};
use crate::remote::{self, Issued};

pub(super) struct Keystone {
    config: config::token::Keystone,
    /// The last that could be read.
    credentials: Option<Credentials>,
    /// Why the files cannot be used as they are now.
    trouble: Option<remote::Error>,
    changes: Changes,
    watched: Option<(Vec<PathBuf>, Subscription)>,
    lockout: Lockout,
}

impl Keystone {
    pub fn new(config: config::token::Keystone, runtime_dir: &Path, store: Store, changes: Changes) -> Self {
        let lockout = Lockout::new(runtime_dir, store);
        Self { config, credentials: None, trouble: None, changes, watched: None, lockout }
    }
}

impl Issuer for Keystone {
    fn identity(&self) -> Option<String> {
        let credentials @ Credentials { region, interface, tls, .. } = self.credentials.as_ref()?;
        Some(format!("{} {}", keystone::who(credentials), serde_json::json!([region, interface, tls])))
    }

    async fn fetch(&mut self, insist: bool) -> Result<Issued, Failure> {
        let Some(credentials) = &self.credentials else {
            return Err(unusable(self.trouble.as_ref()));
        };
        if !matches!(credentials.method, Method::Password { .. }) {
            return keystone::login(credentials).await.map_err(failure);
        }
        let _ = (insist, &self.lockout, human);
        keystone::login(credentials).await.map_err(failure)
    }

    fn verify_every(&self) -> Option<Duration> {
        Some(self.config.verify_every)
    }

    async fn is_alive(&mut self, token: &Token) -> Option<bool> {
        keystone::is_alive(token.cloud.as_ref()?, &token.secret).await
    }

    async fn disturbed(&self) {
        match &self.watched {
            Some((_, subscription)) => subscription.changed().await,
            None => std::future::pending().await,
        }
    }

    async fn reload(&mut self) -> bool {
        let config = self.config.clone();
        let (read, files) = unblock(move || {
            let mut files = Vec::new();
            (credentials::load_noting_files(&config, &mut files), files)
        })
        .await;
        if self.watched.as_ref().is_none_or(|(watched, _)| *watched != files) {
            self.watched = Some((files.clone(), self.changes.watch(files)));
        }
        self.trouble = read.as_ref().err().cloned();
        read.is_ok_and(|read| self.credentials.replace(read) != self.credentials)
    }

    fn warning(&self, token: &Token) -> Option<Verdict> {
        warning::judge(self.trouble.as_ref(), token.cloud.as_ref()?, Timestamp::now())
    }
}

fn unusable(trouble: Option<&remote::Error>) -> Failure {
    let kind = if matches!(trouble, Some(remote::Error::Absent(_))) {
        FailureKind::Absent
    } else {
        FailureKind::Other
    };
    Failure {
        kind,
        message: trouble.map(ToString::to_string).unwrap_or_default(),
        hint: "Put the credentials right".into(),
        retry_after: None,
    }
}

fn failure(error: LoginError) -> Failure {
    let (kind, message, retry_after) = match error {
        LoginError::Refused(error) | LoginError::Barred(error) => {
            (FailureKind::Rejected, error.to_string(), None)
        }
        LoginError::NeedsSecondFactor => {
            (FailureKind::Rejected, "Keystone wants a second factor".into(), None)
        }
        LoginError::Other(error) => (FailureKind::Other, error.to_string(), error.retry_after()),
    };
    Failure { kind, message, hint: "Check the credentials".into(), retry_after }
}

/// For `validate`: reads the credentials and the files that they name, and gives any warnings.
pub fn validate(config: &config::token::Keystone) -> Result<Vec<String>, remote::Error> {
    let Credentials { mut doubts, tls, .. } = credentials::load(config)?;
    doubts.extend(tls.insecure.then(|| warning::INSECURE.into()));
    Ok(doubts)
}
