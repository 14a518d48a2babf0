//! `[reach.NAME]`

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use super::client::Client;
use crate::config::{AnyUrl, BadKey, FilePath, Period, RedactedUrl, SecretFile, Tls, bad_key, require};
use crate::duration::{SECOND, human};
use crate::remote;
use crate::watch::etcd::config::Etcd;
use crate::watch::{Config, Context, Driver, Kind, Section};

/// An attempt whose every step takes this long still ends before a check counts as stuck.
const MAX_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    pub target: Target,
    pub every: Duration,
    /// For each step.
    pub timeout: Duration,
    /// Through them, an API server finds the others.
    pub etcds: Vec<(String, Etcd)>,
}

/// A URL is `http`, `https` or `tcp`, with a host and a port.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Url {
        url: RedactedUrl,
        tls: Tls,
    },
    /// Without a URL, the kubeconfig's own server is asked.
    Kubeconfig {
        path: PathBuf,
        url: Option<RedactedUrl>,
    },
}

impl Target {
    pub fn first_file(&self) -> Option<PathBuf> {
        match self {
            Self::Url { tls, .. } => tls.files().into_iter().next(),
            Self::Kubeconfig { path, .. } => Some(path.clone()),
        }
    }
}

/// Says which step of reaching an endpoint fails.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// An `https://`, `http://` or `tcp://HOST:PORT` address. With `kubeconfig`, the default is `/readyz` on
    /// its `server`. Up to four addresses of a name are tried, and any one will do. The server must speak
    /// HTTP/1.1, and TLS 1.2 or 1.3. Only 16 KiB of its reply are read.
    url: Option<AnyUrl>,
    /// The CA certificates to trust. The default is the system's.
    ca: Option<FilePath>,
    /// A client certificate.
    cert: Option<FilePath>,
    /// The key of `cert`, unless that file holds it too.
    key: Option<SecretFile>,
    /// A kubeconfig whose CA and user to use, in place of `ca`, `cert` and `key`.
    kubeconfig: Option<SecretFile>,
    /// The time between attempts. Each reads the TLS files again, and opens a new connection. A failure is
    /// tried once more, a second later, before it is reported.
    #[serde_inline_default(Period(10 * SECOND))]
    every: Period,
    /// The time limit of each step, 15s at most.
    #[serde_inline_default(Period(5 * SECOND))]
    timeout: Period,
}

impl Kind for Reach {
    const NAME: &'static str = "reach";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let Keys { every: Period(every), timeout: Period(timeout), .. } = keys;
        let url = keys.url.map(checked).transpose()?;
        require(timeout <= MAX_TIMEOUT, "timeout", format_args!("must be at most {}", human(MAX_TIMEOUT)))?;
        let tls = Tls::new(keys.ca, keys.cert, keys.key)?;
        let target = match (keys.kubeconfig, url) {
            (Some(SecretFile(path)), url) => {
                let is_secure = url.as_ref().is_none_or(|url| url.scheme() == "https");
                require(is_secure, "kubeconfig", "needs a `url` that begins with https://")?;
                let rule = "takes the place of `ca`, `cert` and `key`; remove those";
                require(tls.files().is_empty(), "kubeconfig", rule)?;
                Target::Kubeconfig { path, url }
            }
            (None, Some(url)) => Target::Url { url, tls },
            (None, None) => {
                return Err(bad_key("url", "is needed, unless `kubeconfig` names the server"));
            }
        };
        let etcds = config.all::<Etcd>().map(|(name, etcd)| (name.into(), etcd.clone())).collect();
        Ok(Self { target, every, timeout, etcds })
    }
}

fn checked(AnyUrl(url): AnyUrl) -> Result<RedactedUrl, BadKey> {
    let is_known = ["http", "https", "tcp"].contains(&url.scheme()) && url.host().is_some();
    require(is_known, "url", "must begin with https://, http:// or tcp://, and name a host")?;
    let has_port = url.port_or_known_default().is_some_and(|port| port != 0);
    require(has_port, "url", "needs a port, as in \"tcp://192.0.2.4:2380\"")?;
    Ok(url)
}

impl Section for Reach {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = super::ReachWatcher::new(self.clone(), driver.name(), context);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        Client::read(&self.target).map(|_| Vec::new())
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

    #[test]
    fn only_a_kubeconfig_can_stand_in_for_the_url() {
        let read = |keys| Config::parse("/c.toml".as_ref(), &format!("[reach.r]\n{keys}"));
        assert!(read("kubeconfig = '/kubelet.conf'").is_ok());
        assert!(read("ca = '/ca.crt'").is_err());
    }
}
