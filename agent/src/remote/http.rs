//! HTTP with bounds: one attempt, a time limit, a size limit, and no redirects.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use reqwest::header::{DATE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use super::{Error, tls};
use crate::config::Tls;
use crate::duration::{HOUR, human};

pub const USER_AGENT: &str = concat!("hostkeel/", env!("CARGO_PKG_VERSION"));

/// For the whole exchange, so a server that drips bytes gains nothing.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// A page of 1,000 blobs or ports is under 2 MiB.
const BODY_LIMIT: usize = 8 << 20;

#[derive(Clone)]
pub struct Client {
    service: &'static str,
    pub(super) inner: reqwest::Client,
}

pub struct Reply {
    service: &'static str,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Client {
    /// A client that obeys the proxy variables. It reads the files of `tls` now, so make one for
    /// each round of calls, and a changed certificate is picked up.
    pub async fn new(service: &'static str, tls: &Tls) -> Result<Self, Error> {
        Self::build(service, tls, reqwest::Client::builder()).await
    }

    /// A client that never goes through a proxy.
    pub async fn direct(service: &'static str, tls: &Tls) -> Result<Self, Error> {
        Self::build(service, tls, reqwest::Client::builder().no_proxy()).await
    }

    pub async fn build(
        service: &'static str,
        tls: &Tls,
        builder: reqwest::ClientBuilder,
    ) -> Result<Self, Error> {
        let builder = builder
            .use_preconfigured_tls(tls::client_config(tls).await?)
            // A redirect would carry X-Auth-Token, or the password, to another host.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            // osauth turns compression on. Without it, the limit on a reply bounds the work too.
            .no_gzip()
            .user_agent(USER_AGENT);
        let inner = builder
            .build()
            .map_err(|error| Error::Failed(format!("cannot call {service}: {}", root_cause(&error))))?;
        Ok(Self { service, inner })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.inner.request(method, url)
    }

    /// Any status is `Ok`: the caller knows how its service words a refusal.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, Error> {
        let service = self.service;
        let failed = |error: reqwest::Error| {
            let place = error
                .url()
                .map(|url| format!(" at {}", url.origin().ascii_serialization()))
                .unwrap_or_default();
            Error::Failed(if error.is_timeout() {
                format!("{service}{place} did not answer within {}", human(TIMEOUT))
            } else {
                format!("cannot reach {service}{place}: {}", root_cause(&error))
            })
        };
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > BODY_LIMIT {
                return Err(Error::Failed(format!(
                    "{service} sent more than the limit of {} MiB",
                    BODY_LIMIT >> 20
                )));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            service,
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The server's clock.
    pub fn date(&self) -> Option<Timestamp> {
        httpdate::parse_http_date(self.header(DATE.as_str())?).ok()?.try_into().ok()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        // serde's own message may quote a value.
        serde_json::from_slice(&self.body).map_err(|error| {
            let what = match error.is_data() {
                true => "JSON of an unexpected shape",
                false if error.to_string().starts_with("recursion") => {
                    "JSON nested beyond the limit of 128 levels"
                }
                false => "something other than JSON",
            };
            Error::Failed(format!("{} answers {} with {what}", self.service, self.status))
        })
    }

    /// This reply as a failure. `detail` is the service's own reason, passed through [`super::quote`].
    pub fn error(&self, detail: String) -> Error {
        let detail = if (300..400).contains(&self.status) {
            "a redirect, which is never followed".into()
        } else {
            detail
        };
        Error::Status {
            service: self.service,
            status: self.status,
            detail,
            retry_after: retry_after(&self.headers),
        }
    }
}

/// At most an hour, so that one odd reply cannot silence a task for good.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let by_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    Some(text.parse().map(Duration::from_secs).ok().or_else(by_date)?.min(HOUR))
}

/// A header value that holds a token, and is hidden from debug output.
pub fn secret_header(prefix: &str, secret: &SecretString) -> Result<HeaderValue, Error> {
    let value = HeaderValue::try_from(format!("{prefix}{}", secret.expose_secret()));
    let mut value = value.map_err(|_| Error::Failed("the token cannot go into a header".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

/// The outer layers of an HTTP error say only "error sending request".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
