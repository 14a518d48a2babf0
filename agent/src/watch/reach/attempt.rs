//! One walk through the steps: name, route, connection, TLS and HTTP.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::http;
use crate::host::netlink::route::{self, Lookup};
use crate::host::unblock;
use crate::remote;
use crate::remote::http::secret_header;
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::tls::Identity;
use crate::watch::cert::expiry::Found;
use crate::watch::cert::used::{self, ServerFile};
use crate::watch::reach::config::Reach;

const MAX_ADDRESSES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Name,
    Connection,
    /// Asking a proxy for a tunnel.
    Tunnel,
    Tls,
    Http,
}

#[derive(Debug)]
pub struct Failure {
    pub step: Step,
    pub cause: io::Error,
}

#[derive(Debug)]
pub struct Path {
    pub address: SocketAddr,
    /// Absent if the kernel could not be asked.
    pub route: Option<Lookup>,
}

#[derive(Debug, Default)]
pub struct Attempt {
    /// Its host and port.
    pub proxy: Option<String>,
    /// The address that got furthest.
    pub path: Option<Path>,
    /// The client's certificates.
    pub presented: Vec<Found>,
    /// The server's certificate, trusted or not.
    pub received: Option<Found>,
    /// A kubeconfig's token. It is hidden from debug output.
    pub authorization: Option<HeaderValue>,
    pub reply: Option<http::Reply>,
    pub failure: Option<Failure>,
}

impl Attempt {
    /// An `Err` is a fault of this host's own files, and says nothing about the endpoint.
    pub async fn make(config: &Reach, server_file: &mut ServerFile) -> Result<Self, remote::Error> {
        let mut attempt = Self::default();
        if config.url.scheme() != "https" {
            attempt.failure = attempt.walk(config, None).await.err();
            return Ok(attempt);
        }
        let (identity, token) = match &config.kubeconfig {
            Some(path) => {
                let kubeconfig = Kubeconfig::load(path).await?;
                (kubeconfig.identity.clone(), kubeconfig.token().await?)
            }
            None => (Identity::from(&config.tls), None),
        };
        // The config is new each time, so no session is resumed, and the server always shows its certificate.
        let tls = identity.load().await?;
        attempt.presented = used::presented(&identity, &tls);
        attempt.authorization = token.map(|token| secret_header("Bearer ", &token)).transpose()?;
        attempt.failure = attempt.walk(config, Some(Arc::new(tls.config.clone()).into())).await.err();
        if let Some(received) = tls.received() {
            attempt.received = Some(server_file.find(&identity, received).await);
        }
        Ok(attempt)
    }

    async fn walk(&mut self, config: &Reach, tls: Option<TlsConnector>) -> Result<(), Failure> {
        let url = &config.url;
        let (host, port) =
            (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let authority = format!("{host}:{port}");
        let origin = format!("{}://{authority}", url.scheme()).parse::<Uri>().ok();
        let proxy = origin.and_then(|origin| Matcher::from_env().intercept(&origin));
        let first = match proxy.as_ref().map(Intercept::uri) {
            Some(uri) => (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80)),
            None => (host, port),
        };
        self.proxy = proxy.as_ref().map(|_| format!("{}:{}", first.0, first.1));
        if proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(Failure { step: Step::Tunnel, cause: io::ErrorKind::Unsupported.into() });
        }
        let addresses = step(config, Step::Name, resolve(first.0, first.1)).await?;
        let stream = self.connect(config, addresses).await?;
        match (tls, &proxy) {
            (None, _) if url.scheme() == "tcp" => Ok(()),
            (None, proxy) => self.get(config, stream, proxy.as_ref()).await,
            (Some(tls), None) => self.get_securely(config, tls, stream).await,
            (Some(tls), Some(proxy)) => {
                let tunnel = step(config, Step::Tunnel, http::tunnel(stream, &authority, proxy));
                self.get_securely(config, tls, tunnel.await?).await
            }
        }
    }

    /// Tries the addresses in turn, as a client would.
    async fn connect(&mut self, config: &Reach, addresses: Vec<SocketAddr>) -> Result<TcpStream, Failure> {
        let mut failure = Failure { step: Step::Name, cause: io::Error::other("it has no address") };
        for address in addresses {
            let route = unblock(move || route::lookup(address.ip().to_canonical())).await.ok();
            let connected = step(config, Step::Connection, TcpStream::connect(address)).await;
            // A host with no IPv6 should hear why the IPv4 address failed.
            if connected.is_ok() || !self.path.as_ref().is_some_and(Path::has_route) {
                self.path = Some(Path { address, route });
                match connected {
                    Ok(stream) => return Ok(stream),
                    Err(this) => failure = this,
                }
            }
        }
        Err(failure)
    }

    async fn get_securely(
        &mut self,
        config: &Reach,
        tls: TlsConnector,
        stream: impl Stream,
    ) -> Result<(), Failure> {
        let handshake = async {
            let name = ServerName::try_from(bare(config.url.host_str().unwrap_or_default()).to_owned());
            tls.connect(name.map_err(io::Error::other)?, stream).await
        };
        let stream = step(config, Step::Tls, handshake).await?;
        self.get(config, stream, None).await
    }

    async fn get(
        &mut self,
        config: &Reach,
        stream: impl Stream,
        proxy: Option<&Intercept>,
    ) -> Result<(), Failure> {
        let reply = http::get(stream, &config.url, self.authorization.clone(), proxy, config.timeout / 2);
        self.reply = Some(step(config, Step::Http, reply).await?);
        Ok(())
    }
}

impl Path {
    pub fn has_route(&self) -> bool {
        !matches!(self.route, Some(Lookup::NoRoute | Lookup::Discarded(_)))
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

async fn step<T>(
    config: &Reach,
    step: Step,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, Failure> {
    let result = tokio::time::timeout(config.timeout, work).await;
    result.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(|cause| Failure { step, cause })
}

async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let addresses = crate::host::resolver::resolve(bare(host)).await?;
    Ok(choose(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect()))
}

/// Drops the last of the larger family, so that many addresses of one cannot crowd out the other.
fn choose(mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    while addresses.len() > MAX_ADDRESSES {
        let ipv4_is_larger =
            2 * addresses.iter().filter(|address| address.is_ipv4()).count() > addresses.len();
        let last = addresses.iter().rposition(|address| address.is_ipv4() == ipv4_is_larger);
        addresses.remove(last.unwrap_or_default());
    }
    addresses
}

/// Without the brackets of an IPv6 address.
fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_addresses_are_tried_in_their_order_and_of_both_families() {
        let address = |(port, family): (u16, char)| {
            format!("{}:{port}", if family == '4' { "192.0.2.1" } else { "[2001:db8::1]" }).parse().unwrap()
        };
        for (families, kept) in [("44444", [0, 1, 2, 3]), ("666664", [0, 1, 2, 5]), ("666444", [0, 1, 3, 4])]
        {
            let chosen = choose((0..).zip(families.chars()).map(address).collect());
            assert_eq!(chosen.iter().map(SocketAddr::port).collect::<Vec<_>>(), kept, "{families}");
        }
    }
}
