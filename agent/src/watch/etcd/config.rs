//! `[etcd.NAME]`

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;
use url::Url;

use crate::config::{BadKey, FilePath, HttpUrl, Period, SecretFile, Tls, require};
use crate::duration::SECOND;
use crate::host::addresses::is_local;
use crate::remote;
use crate::remote::etcd::{Client, MAX_MEMBERS, Peer, addresses};
use crate::watch::{Config, Context, Driver, Kind, Section};

#[derive(Clone, Debug, PartialEq)]
pub struct Etcd {
    /// The member on this host.
    pub url: Url,
    pub tls: Tls,
    pub peers: Vec<Peer>,
    pub encryption_config: Option<PathBuf>,
    /// The UID of `kube-system`, or etcd's cluster id, in lower case.
    pub cluster: Option<String>,
    pub every: Duration,
}

impl Etcd {
    /// A client of the member on this host. It fails only over the certificate files.
    pub async fn client(&self) -> Result<Client, remote::Error> {
        Client::new(self.url.clone(), None, &self.tls).await
    }

    /// Whether the member is on another host. In doubt, it is on this one.
    pub async fn is_external(&self) -> bool {
        let addresses = addresses(&self.url).await;
        !addresses.is_empty() && !addresses.into_iter().any(is_local)
    }
}

/// Watches the local etcd member: its health, quorum, size, disk speed, certificates and keys, and whose data it holds.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// The client address of the member on this host. With external etcd, that of any member.
    url: HttpUrl,
    /// The CA certificates to trust. The default is the system's.
    ca: Option<FilePath>,
    /// A client certificate.
    cert: Option<FilePath>,
    /// The key of `cert`, unless that file holds it too.
    key: Option<SecretFile>,
    /// The members' addresses, with or without a port, where their names do not resolve on this host, as
    /// under kops. Up to 16. If etcd has fewer voters than this lists, a member counts as down. With these,
    /// the others can be asked even while the local member is down.
    #[serde(default)]
    peers: Vec<Peer>,
    /// The API server's EncryptionConfiguration. Without it, no secret is read. Secrets, ConfigMaps and
    /// encrypted resources are read to their end, and the first 2 MiB of any other resource. That happens at
    /// the start, when the file is touched, after a restore, and every 6 hours. While a key is missing, it
    /// happens for up to 1% of the time.
    encryption_config: Option<SecretFile>,
    /// The UID of `kube-system`, or etcd's cluster id. The default is the first one seen on this VM. etcd's
    /// id counts only where no UID can be read, as in an etcd for events: two clusters can share it, and a
    /// restore can change it.
    cluster: Option<String>,
    /// The time between checks. A change to one of the section's files brings a check at once.
    #[serde_inline_default(Period(15 * SECOND))]
    every: Period,
}

impl Kind for Etcd {
    const NAME: &'static str = "etcd";
    type Keys = Keys;

    fn from_keys(keys: Keys, _: &Config) -> Result<Self, BadKey> {
        require(
            keys.peers.len() <= MAX_MEMBERS,
            "peers",
            format_args!("takes at most {MAX_MEMBERS} addresses"),
        )?;
        Ok(Self {
            url: keys.url.without_path("url")?,
            tls: Tls::new(keys.ca, keys.cert, keys.key)?,
            peers: keys.peers,
            encryption_config: keys.encryption_config.map(|file| file.0),
            cluster: keys.cluster.map(|pin| pin.to_lowercase()),
            every: keys.every.0,
        })
    }
}

impl Section for Etcd {
    fn start(&self, context: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = super::EtcdWatcher::new(self.clone(), context, &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        super::validate(self).map(|()| Vec::new())
    }
}
