//! Azure as an issuer: IMDS for a managed identity, and Entra ID for a service principal.

mod failure;
mod imds_limit;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::Task;
use super::credential_files::CredentialFiles;
use super::files::Record;
use super::issuer::{Failure, Issuer};
use crate::duration::HOUR;
use crate::host::changes::Changes;
use crate::host::store::private_dir;
use crate::remote::azure::credentials::{self, Config, Credentials, Principal, Proof, Source};
use crate::remote::azure::{entra, graph, imds};
use crate::remote::{self, CredentialEnd, Issued};

/// The token is in hand by then, and must not wait long for an optional fact.
const GRAPH_TIMEOUT: Duration = Duration::from_secs(5);

/// A secret's end never moves, so this only guards against a wrong match.
const GRAPH_INTERVAL: Duration = HOUR.saturating_mul(24);

pub(super) struct Azure<'a> {
    config: &'a Config,
    lock_dir: PathBuf,
    /// When the present secret ends, and when Microsoft Graph said so.
    secret_end: Option<(Timestamp, Instant)>,
}

impl<'a> Azure<'a> {
    pub fn new(config: &'a Config, task: &Task) -> Self {
        Self { config, lock_dir: private_dir(task.runtime_dir), secret_end: None }
    }

    async fn credential_end(&mut self, principal: &Principal) -> CredentialEnd {
        let secret = match &principal.proof {
            Proof::Certificate(certificate) => return CredentialEnd::At(certificate.not_after),
            Proof::Federated(_) => {
                return CredentialEnd::Unknown("another program renews the federated token".into());
            }
            Proof::Secret(secret) => secret,
        };
        let graph_url = match (self.config.ask_graph, &principal.graph_url) {
            (false, _) => return CredentialEnd::Unknown("set `ask_graph = true` to look it up".into()),
            (true, None) => return CredentialEnd::Unknown("this cloud needs `graph_url`".into()),
            (true, Some(url)) => url,
        };
        if let Some((end, _)) = self.secret_end.filter(|(_, asked)| asked.elapsed() < GRAPH_INTERVAL) {
            return CredentialEnd::At(end);
        }
        let answer = timeout(GRAPH_TIMEOUT, graph::secret_end(principal, secret, graph_url)).await;
        match answer.unwrap_or_else(|_| Err(anyhow::anyhow!("Microsoft Graph did not answer in time"))) {
            Ok(end) => CredentialEnd::At(self.secret_end.insert((end, Instant::now())).0),
            Err(why) => self
                .secret_end
                .map_or(CredentialEnd::Unknown(why.to_string()), |(end, _)| CredentialEnd::At(end)),
        }
    }
}

impl Issuer for Azure<'_> {
    type Credentials = Credentials;

    fn credential_files(&self, changes: &Changes) -> CredentialFiles<Credentials> {
        match self.config.clone() {
            Config { source: Source::Managed(identity), .. } => {
                CredentialFiles::without_files(changes, Some(Credentials::Managed(identity)))
            }
            config => CredentialFiles::new(changes, move |paths| credentials::load(&config, paths)),
        }
    }

    fn identity(&self, credentials: &Credentials) -> String {
        let section = self.config.identity_key();
        match (&self.config.source, credentials) {
            (Source::Managed(_), _) => section,
            (_, Credentials::Managed(identity)) => format!("{section}\n{identity}"),
            (_, Credentials::Principal(principal)) => {
                format!("{section}\n{} {}", principal.token_url, principal.client_id)
            }
        }
    }

    fn may_have_issued(&self, record: &Record) -> bool {
        record
            .identity
            .as_ref()
            .is_some_and(|identity| identity.starts_with(&(self.config.identity_key() + "\n")))
    }

    async fn fetch(&mut self, credentials: &Credentials, _force: bool) -> Result<Issued, Failure> {
        let Config { resource, imds_url, .. } = self.config;
        match credentials {
            Credentials::Managed(identity) => {
                let answer =
                    imds_limit::within(&self.lock_dir, imds::fetch(resource, identity, imds_url.as_ref()))
                        .await;
                answer.map_err(|error| failure::of_imds(&error, identity))
            }
            Credentials::Principal(principal) => {
                let answer = entra::login(principal, resource).await;
                let issued = answer.map_err(|error| failure::of_entra(&error, principal, resource))?;
                Ok(Issued { credential_end: self.credential_end(principal).await, ..issued })
            }
        }
    }

    fn should_retry_now(&mut self, new_credentials: Option<&Credentials>) -> bool {
        self.secret_end.take_if(|_| new_credentials.is_some());
        new_credentials.is_some()
    }
}

pub fn validate(config: &Config) -> Result<Vec<String>, remote::Error> {
    Ok(match credentials::load(config, &mut Vec::new())? {
        Credentials::Principal(principal) => Vec::from_iter(failure::expired_certificate(&principal)),
        Credentials::Managed(_) => Vec::new(),
    })
}
