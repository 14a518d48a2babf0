//! Where an attempt goes, and with which credentials. The files are read again for each attempt.

use std::time::Duration;

use hyper::header::HeaderValue;
use tokio::time::timeout;
use url::Url;

use super::config::{Reach, Target};
use crate::config::RedactedUrl;
use crate::duration::{SECOND, human};
use crate::host::blocking::unblock_on;
use crate::remote::Error;
use crate::remote::http::secret_header;
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::tls::{Identity, Loaded};

/// Only a hung disk makes a read take this long.
const READ_TIMEOUT: Duration = SECOND.saturating_mul(10);

pub struct Client {
    pub url: RedactedUrl,
    pub identity: Identity,
    /// It is new each time, so no session is resumed, and the server always shows its certificate.
    pub tls: Option<Loaded>,
    /// A kubeconfig's token. It is hidden from debug output.
    pub authorization: Option<HeaderValue>,
}

impl Client {
    pub async fn load(config: &Reach) -> Result<Self, Error> {
        let (target, file) = (config.target.clone(), config.target.first_file());
        let Some(file) = file else { return Self::read(&target) };
        let read = unblock_on(format!("reach {file:?}"), &file, move || Self::read(&target));
        timeout(READ_TIMEOUT, read).await.unwrap_or_else(|_| {
            let (file, limit) = (file.display(), human(READ_TIMEOUT));
            Err(Error::Failed(format!("{file} could not be read within {limit}; its disk may hang")))
        })
    }

    /// It blocks.
    pub fn read(target: &Target) -> Result<Self, Error> {
        let (url, identity, token) = match target {
            Target::Url { url, tls } => (url.clone(), Identity::from(tls), None),
            Target::Kubeconfig { path, url } => {
                let kubeconfig = Kubeconfig::read(path)?;
                let url = url.clone().unwrap_or_else(|| readiness_url(&kubeconfig.server));
                (url, kubeconfig.identity.clone(), kubeconfig.read_token()?)
            }
        };
        if url.scheme() != "https" {
            return Ok(Self { url, identity, tls: None, authorization: None });
        }
        let authorization = token.map(|token| secret_header("Bearer ", &token)).transpose()?;
        Ok(Self { url, tls: Some(identity.read()?), identity, authorization })
    }
}

/// A server behind a gateway has a path of its own.
fn readiness_url(server: &Url) -> RedactedUrl {
    let mut url = server.clone();
    url.set_path(&format!("{}/readyz", server.path().trim_end_matches('/')));
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubeconfigs_server_is_asked_for_its_readiness() {
        for (server, expected) in [
            ("https://lb:6443", "https://lb:6443/readyz"),
            ("https://me:hush@lb/k8s/c-1/?sig=hush", "https://lb/k8s/c-1/readyz"),
        ] {
            assert_eq!(readiness_url(&server.parse().unwrap()).to_string(), expected);
        }
    }
}
