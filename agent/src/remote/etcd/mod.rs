//! etcd 3.4 and later, through its JSON gateway.

pub mod encryption;
mod lock;
mod members;
mod wire;

use std::net::SocketAddr;

pub use lock::{Lease, Stop};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;
pub use wire::{Entry, Header, Range, Status};
use wire::{Refusal, encode};

use super::http::{self, Limit};
use super::{Error, quote};
use crate::config::Tls;
use crate::watch::etcd::config::Etcd;

/// The API server takes no object over 3 MB, which is 4 MB in base64.
const VALUES: Limit = Limit::mib(5);

/// Talks to one member, never through a proxy.
pub struct Client {
    http: http::Client,
    url: Url,
}

impl Client {
    /// A client of the member on this host. It fails only over the certificate files.
    pub async fn local(config: &Etcd) -> Result<Self, Error> {
        Self::new(config.url.clone(), None, &config.tls).await
    }

    /// With an `address`, the host in `url` serves only to check the member's certificate.
    async fn new(url: Url, address: Option<SocketAddr>, tls: &Tls) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder().no_proxy();
        if let Some((name, address)) = url.domain().zip(address) {
            builder = builder.resolve(name, address);
        }
        Ok(Self { http: http::Client::build("etcd", tls, builder).await?, url })
    }

    /// What the member knows by itself. Unlike a request for the alarms, this writes nothing to the log.
    pub async fn status(&self) -> Result<Status, Error> {
        self.call("maintenance/status", json!({})).await
    }

    /// A linearizable read: it succeeds only if the member has caught up with a quorum.
    pub async fn get(&self, key: &str) -> Result<Range, Error> {
        self.call_within(VALUES, "kv/range", json!({"key": encode(key)})).await
    }

    /// At most `limit` entries from `start` to just before `end`, from the member's own copy.
    pub async fn page(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Range, Error> {
        let request =
            json!({"key": encode(start), "range_end": encode(end), "limit": limit, "serializable": true});
        self.call_within(VALUES, "kv/range", request).await
    }

    async fn call<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T, Error> {
        self.call_within(Limit::SMALL, path, body).await
    }

    async fn call_within<T: DeserializeOwned>(
        &self,
        limit: Limit,
        path: &str,
        body: Value,
    ) -> Result<T, Error> {
        let mut url = self.url.clone();
        url.set_path(&format!("/v3/{path}"));
        let reply = self.http.fetch(self.http.request(Method::POST, url).json(&body), limit).await?;
        if reply.is_success() {
            return reply.json();
        }
        Err(reply.error(match reply.json::<Refusal>() {
            Ok(refusal) => quote(&refusal.message, &[]),
            Err(_) if reply.status == 404 => "it has no JSON gateway at /v3/, as 3.4 and later have".into(),
            Err(_) => String::new(),
        }))
    }
}
