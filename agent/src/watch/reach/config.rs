//! `[reach.NAME]`

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use crate::config::{AnyUrl, BadKey, FilePath, Period, RedactedUrl, SecretFile, Tls, require};
use crate::duration::{SECOND, human};
use crate::remote;
use crate::remote::kubeconfig::Kubeconfig;
use crate::watch::{Config, Context, Driver, Kind, Section};

/// Two attempts, with every step of each taking this long, still end before a check counts as stuck.
const MAX_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// `http`, `https` or `tcp`, with a host and a port.
    pub url: RedactedUrl,
    pub tls: Tls,
    /// In place of `tls`.
    pub kubeconfig: Option<PathBuf>,
    pub every: Duration,
    /// For each step.
    pub timeout: Duration,
}

/// Says which step of reaching an endpoint fails.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// An `https://`, `http://` or `tcp://HOST:PORT` address.
    url: AnyUrl,
    /// The CA certificates to trust. The default is the system's.
    ca: Option<FilePath>,
    /// A client certificate.
    cert: Option<FilePath>,
    /// The key of `cert`, unless that file holds it too.
    key: Option<SecretFile>,
    /// A kubeconfig whose CA and user to use, in place of `ca`, `cert` and `key`. Its `server` is not used.
    kubeconfig: Option<SecretFile>,
    /// The time between attempts.
    #[serde_inline_default(Period(10 * SECOND))]
    every: Period,
    /// The time limit of each step, 15s at most.
    #[serde_inline_default(Period(5 * SECOND))]
    timeout: Period,
}

impl Kind for Reach {
    const NAME: &'static str = "reach";
    type Keys = Keys;

    fn from_keys(keys: Keys, _: &Config) -> Result<Self, BadKey> {
        let Keys { url: AnyUrl(url), every: Period(every), timeout: Period(timeout), .. } = keys;
        let is_known = ["http", "https", "tcp"].contains(&url.scheme()) && url.host().is_some();
        require(is_known, "url", "must begin with https://, http:// or tcp://, and name a host")?;
        let has_port = url.port_or_known_default().is_some_and(|port| port != 0);
        require(has_port, "url", "needs a port, as in \"tcp://192.0.2.4:2380\"")?;
        require(timeout <= MAX_TIMEOUT, "timeout", format_args!("must be at most {}", human(MAX_TIMEOUT)))?;
        let (tls, kubeconfig) = (Tls::new(keys.ca, keys.cert, keys.key)?, keys.kubeconfig.map(|file| file.0));
        if kubeconfig.is_some() {
            require(url.scheme() == "https", "kubeconfig", "needs a `url` that begins with https://")?;
            require(
                tls.files().is_empty(),
                "kubeconfig",
                "takes the place of `ca`, `cert` and `key`; remove those",
            )?;
        }
        Ok(Self { url, tls, kubeconfig, every, timeout })
    }
}

impl Section for Reach {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        driver.drive_old(super::ReachWatcher::new(self.clone(), context))
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        let identity = match &self.kubeconfig {
            Some(path) => Kubeconfig::read(path)?.identity,
            None => (&self.tls).into(),
        };
        identity.read().map(|_| Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_needs_a_known_scheme_a_host_and_a_port() {
        let read = |url| Config::parse("/c.toml".as_ref(), &format!("[reach.r]\nurl = '{url}'"));
        for url in ["https://api/readyz", "http://[::1]:8080", "tcp://192.0.2.4:2380", "TCP://etcd:1"] {
            assert!(read(url).is_ok(), "{url}");
        }
        for url in ["api:443", "ftp://api", "tcp://api", "tcp://api:0", "tcp:2380", "https://u:p@api"] {
            assert!(read(url).is_err(), "{url}");
        }
    }
}
