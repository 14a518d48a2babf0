//! Keystone as an issuer.

mod failure;
mod lockout;
mod refusals;

use std::hash::{Hash, Hasher};
use std::path::Path;

use self::lockout::Lockout;
use super::credential_files::CredentialFiles;
use super::files::Record;
use super::issuer::{Failure, Issuer};
use super::{Task, Token};
use crate::host::changes::Changes;
use crate::host::store::Store;
use crate::input;
use crate::remote::openstack::credentials::{self, Config, Credentials, Method};
use crate::remote::openstack::keystone::{self, LoginError};
use crate::remote::{self, Issued};
use crate::text::printable;

pub const INSECURE: &str = "the credentials turn off the check of the cloud's TLS certificates";

pub(super) struct Keystone<'a> {
    config: &'a Config,
    runtime_dir: &'a Path,
    store: &'a Store,
    /// What holds our password back, while it does.
    waiting: Option<Lockout>,
}

#[derive(PartialEq)]
pub(super) struct Login {
    credentials: Credentials,
    /// The credentials hold only the paths of their certificates.
    certificates_hash: u64,
}

impl Hash for Login {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.credentials.secret, self.certificates_hash).hash(hasher);
    }
}

impl<'a> Keystone<'a> {
    pub fn new(config: &'a Config, task: &'a Task) -> Self {
        Self { config, runtime_dir: task.runtime_dir, store: task.store, waiting: None }
    }
}

impl Issuer for Keystone<'_> {
    type Credentials = Login;

    fn credential_files(&self, changes: &Changes) -> CredentialFiles<Login> {
        let config = self.config.clone();
        CredentialFiles::new(changes, move |paths| {
            let credentials = credentials::load_noting_files(&config, paths)?;
            Ok(Login { certificates_hash: input::content_hash(&credentials.tls.files()), credentials })
        })
    }

    fn identity(&self, Login { credentials, .. }: &Login) -> String {
        // The region, the interface and the CA too, since a token is adopted with its endpoints.
        let Credentials { region, interface, tls, .. } = credentials;
        format!("{} {:?}", keystone::who(credentials), (region, interface, tls))
    }

    fn may_have_issued(&self, record: &Record) -> bool {
        record.token.cloud().is_some()
    }

    async fn fetch(&mut self, Login { credentials, .. }: &Login, force: bool) -> Result<Issued, Failure> {
        if !matches!(credentials.method, Method::Password { .. }) {
            return keystone::login(credentials).await.map_err(|error| failure::of_login(error, credentials));
        }
        let (identity, password) = (keystone::who(credentials), credentials.secret.expose());
        let lockout = Lockout::new(&identity, password, self.runtime_dir, self.store.clone());
        let result = guarded_login(credentials, &lockout, force).await;
        self.waiting = Some(lockout).filter(|lockout| !lockout.wait().is_zero());
        result
    }

    async fn is_alive(&self, token: &Token) -> Option<bool> {
        keystone::is_alive(token.cloud()?, &token.secret).await
    }

    fn should_retry_now(&mut self, new: Option<&Login>) -> bool {
        for warning in new.iter().flat_map(|new| &new.credentials.warnings) {
            tracing::warn!("{}", printable(warning));
        }
        // A good login by another section ends our wait too.
        self.waiting.take_if(|lockout| lockout.wait().is_zero()).is_some() || new.is_some()
    }
}

async fn guarded_login(credentials: &Credentials, lockout: &Lockout, force: bool) -> Result<Issued, Failure> {
    let _lock = lockout.lock().await;
    let wait = lockout.wait();
    if !wait.is_zero() && !force {
        return Err(failure::held_back(credentials, wait));
    }
    match keystone::login(credentials).await {
        Ok(issued) => {
            lockout.note_accepted().await;
            Ok(issued)
        }
        Err(error @ LoginError::WrongPassword(_)) => {
            lockout.note_refused().await;
            Err(Failure { retry_after: Some(lockout.wait()), ..failure::of_login(error, credentials) })
        }
        Err(error) => Err(failure::of_login(error, credentials)),
    }
}

pub fn validate(config: &Config) -> Result<Vec<String>, remote::Error> {
    let Credentials { mut warnings, tls, .. } = credentials::load(config)?;
    warnings.extend(tls.insecure.then(|| INSECURE.into()));
    Ok(warnings)
}
