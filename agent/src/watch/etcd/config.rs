//! `[etcd.NAME]`

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use crate::config::table::{Origin, Table, Value};
use crate::config::value::{FromValue, HttpUrl};
use crate::config::{Config, Error, Tls};
use crate::duration::SECOND;

/// etcd's own advice is at most seven members.
pub const MOST_MEMBERS: usize = 16;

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

/// An address at which some member answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peer {
    pub address: IpAddr,
    /// Where it is absent, the port that the member advertises.
    pub port: Option<u16>,
}

impl FromValue for Peer {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        match value.parse::<SocketAddr>("") {
            Ok(socket) => Ok(Self { address: socket.ip(), port: Some(socket.port()) }),
            Err(_) => Ok(Self { address: value.parse("an IP address, with or without a port")?, port: None }),
        }
    }
}

pub fn parse(table: &Table, _: &Config) -> Result<Etcd, Error> {
    table.allow(&["url", "ca", "cert", "key", "peers", "encryption_config", "cluster", "every"])?;
    let HttpUrl(url) = table.required("url")?;
    if url.path() != "/" || url.query().is_some() {
        return Err(table.error("url", "takes only a scheme, a host and a port"));
    }
    let peers: Vec<Peer> = table.or("peers", Vec::new())?;
    if peers.len() > MOST_MEMBERS {
        return Err(table.error("peers", format_args!("takes at most {MOST_MEMBERS} addresses")));
    }
    Ok(Etcd {
        url,
        tls: Tls::parse(table)?,
        peers,
        encryption_config: table.optional("encryption_config")?,
        cluster: table.optional::<String>("cluster")?.map(|pin| pin.to_lowercase()),
        every: table.period("every", 30 * SECOND)?,
    })
}
