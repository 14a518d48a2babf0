//! Calls a URL that is itself a secret, as those of Slack and of dead man's switches are.

use std::path::PathBuf;

use reqwest::Method;
use serde_json::Value;
use url::Url;

use super::http::Client;
use super::{Error, tls};
use crate::config::{BadKey, FilePath, Heartbeat, SecretFile, SecretUrl, Tls, bad_key};
use crate::host::blocking::unblock_alone;
use crate::input;

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    address: Address,
    tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
enum Address {
    Given(SecretUrl),
    /// It is read for each call.
    InFile(PathBuf),
}

impl Webhook {
    pub fn new(
        url: Option<SecretUrl>,
        url_file: Option<SecretFile>,
        ca: Option<FilePath>,
    ) -> Result<Self, BadKey> {
        let address = match (url, url_file) {
            (Some(url), None) => Address::Given(url),
            (None, Some(file)) => Address::InFile(file.0),
            (None, None) => return Err(bad_key("url", "is missing; give it, or `url_file`")),
            (Some(_), Some(_)) => return Err(bad_key("url_file", "cannot be given beside `url`")),
        };
        Ok(Self { address, tls: Tls::trusting(ca) })
    }

    pub fn of_heartbeat(Heartbeat { url, url_file, ca, .. }: &Heartbeat) -> Result<Self, BadKey> {
        Self::new(url.clone(), url_file.clone(), ca.clone())
    }

    /// Reads its files, and so blocks.
    pub fn validate(&self) -> Result<(), Error> {
        tls::load(&self.tls)?;
        self.address.read().map(drop)
    }

    pub async fn url(&self) -> Result<Url, Error> {
        match self.address.clone() {
            Address::Given(url) => Ok(url.0),
            Address::InFile(path) => {
                unblock_alone(format!("{path:?}"), || Address::InFile(path).read()).await
            }
        }
    }

    /// A POST of `body`, or else a GET. An error names the server, and quotes nothing of the URL or the reply.
    pub async fn call(&self, url: Url, body: Option<&Value>) -> Result<(), Error> {
        let client = Client::new("the receiver", &self.tls).await?;
        let request = match body {
            Some(body) => client.request(Method::POST, url).json(body),
            None => client.request(Method::GET, url),
        };
        let reply = client.open(request).await?.head;
        if reply.is_success() { Ok(()) } else { Err(reply.error(String::new())) }
    }
}

impl Address {
    fn read(&self) -> Result<Url, Error> {
        match self {
            Self::Given(url) => Ok(url.0.clone()),
            Self::InFile(path) => {
                let url = SecretUrl::try_from(input::read_text(path)?);
                url.map(|url| url.0)
                    .map_err(|why| Error::Failed(format!("what {} holds {why}", path.display())))
            }
        }
    }
}
