//! One walk through the steps: name, route, connection, TLS and HTTP.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::client::Client;
use super::http;
use crate::config::RedactedUrl;
use crate::host::netlink::route::{self, Lookup};
use crate::host::unblock;
use crate::watch::cert::expiry::Found;
use crate::watch::cert::used::{self, ServerFile};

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

#[derive(Debug)]
pub struct Attempt {
    pub url: RedactedUrl,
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
    pub fn new(url: RedactedUrl) -> Self {
        Self {
            url,
            proxy: None,
            path: None,
            presented: Vec::new(),
            received: None,
            authorization: None,
            reply: None,
            failure: None,
        }
    }

    /// `limit` is for each step.
    pub async fn make(client: Client, limit: Duration, server_file: &mut ServerFile) -> Self {
        let Client { url, identity, tls, authorization } = client;
        let mut attempt = Self { authorization, ..Self::new(url) };
        let connector = tls.as_ref().map(|tls| Arc::new(tls.config.clone()).into());
        attempt.failure = attempt.walk(limit, connector).await.err();
        let Some(tls) = tls else { return attempt };
        attempt.presented = used::presented(&identity, &tls);
        attempt.received = match tls.received() {
            Some(received) if attempt.is_local() => Some(server_file.find(&identity, received).await),
            received => received.map(used::of_server),
        };
        attempt
    }

    /// Whether the server is on this host.
    pub fn is_local(&self) -> bool {
        self.proxy.is_none() && self.path.as_ref().is_some_and(Path::is_local)
    }

    /// Status 401 says nothing of the server's health.
    pub fn found_it_down(&self) -> bool {
        self.failure.is_some() || self.reply.as_ref().is_some_and(|reply| reply.status > 401)
    }

    pub fn has_credentials(&self) -> bool {
        self.authorization.is_some() || !self.presented.is_empty()
    }

    pub fn asks_for_health(&self) -> bool {
        self.url.path().split('/').any(|part| ["readyz", "livez", "healthz"].contains(&part))
    }

    async fn walk(&mut self, limit: Duration, tls: Option<TlsConnector>) -> Result<(), Failure> {
        let url = self.url.clone();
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
        let addresses = step(limit, Step::Name, resolve(first.0, first.1)).await?;
        let stream = self.connect(limit, addresses).await?;
        match (tls, &proxy) {
            (None, _) if url.scheme() == "tcp" => Ok(()),
            (None, proxy) => self.get(limit, stream, proxy.as_ref()).await,
            (Some(tls), None) => self.get_securely(limit, tls, stream).await,
            (Some(tls), Some(proxy)) => {
                let tunnel = step(limit, Step::Tunnel, http::tunnel(stream, &authority, proxy));
                self.get_securely(limit, tls, tunnel.await?).await
            }
        }
    }

    /// Tries the addresses in turn, as a client would.
    async fn connect(&mut self, limit: Duration, addresses: Vec<SocketAddr>) -> Result<TcpStream, Failure> {
        let mut failure = Failure { step: Step::Name, cause: io::Error::other("it has no address") };
        for address in addresses {
            let route = unblock(move || route::lookup(address.ip().to_canonical())).await.ok();
            let connected = step(limit, Step::Connection, TcpStream::connect(address)).await;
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
        limit: Duration,
        tls: TlsConnector,
        stream: impl Stream,
    ) -> Result<(), Failure> {
        let handshake = async {
            let name = ServerName::try_from(bare(self.url.host_str().unwrap_or_default()).to_owned());
            tls.connect(name.map_err(io::Error::other)?, stream).await
        };
        let stream = step(limit, Step::Tls, handshake).await?;
        self.get(limit, stream, None).await
    }

    async fn get(
        &mut self,
        limit: Duration,
        stream: impl Stream,
        proxy: Option<&Intercept>,
    ) -> Result<(), Failure> {
        let reply = http::get(stream, &self.url, self.authorization.clone(), proxy, limit / 2);
        self.reply = Some(step(limit, Step::Http, reply).await?);
        Ok(())
    }
}

impl Path {
    fn is_local(&self) -> bool {
        self.address.ip().is_loopback() || matches!(self.route, Some(Lookup::Local))
    }

    pub fn has_route(&self) -> bool {
        !matches!(self.route, Some(Lookup::NoRoute | Lookup::Discarded(_)))
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

async fn step<T>(
    limit: Duration,
    step: Step,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, Failure> {
    let result = tokio::time::timeout(limit, work).await;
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
