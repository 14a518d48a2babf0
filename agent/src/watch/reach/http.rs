//! One request on a connection that is already open.

use std::error::Error;
use std::io;
use std::pin::pin;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper::header::{AUTHORIZATION, CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Request, Response, body::Incoming};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use url::{Position, Url};

use super::attempt::Stream;
use crate::remote::{http, quote};

/// The API server lists about 40 checks, in 2 KiB.
const MAX_BODY: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    /// The names of the checks that a Kubernetes health endpoint lists as failed.
    pub failed_checks: Vec<String>,
}

/// Reads the body only of a server error, and for no longer than `body_timeout`.
pub async fn get(
    stream: impl Stream,
    url: &Url,
    authorization: Option<HeaderValue>,
    proxy: Option<&Intercept>,
    body_timeout: Duration,
) -> io::Result<Reply> {
    let start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
    let head = Request::get(&url[start..Position::AfterQuery]).header(CONNECTION, "close");
    let mut request = finish(head, &url[Position::BeforeHost..Position::AfterPort], proxy)?;
    request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(cause)?;
    let exchange = async {
        let (mut response, mut body) = (sender.send_request(request).await?, Vec::new());
        if response.status().is_server_error() {
            let read = async {
                while body.len() < MAX_BODY
                    && let Some(Ok(frame)) = response.frame().await
                {
                    body.extend(frame.data_ref().into_iter().flatten().take(MAX_BODY - body.len()));
                }
            };
            let _ = tokio::time::timeout(body_timeout, read).await;
        }
        Ok(Reply { status: response.status().as_u16(), failed_checks: failed_checks(&body) })
    };
    drive(exchange, connection).await
}

/// Each has a line such as `[-]informer-sync failed: reason withheld`.
fn failed_checks(body: &[u8]) -> Vec<String> {
    let name = |line: &str| Some(quote(line.strip_prefix("[-]")?.split(' ').next()?, &[]));
    String::from_utf8_lossy(body).lines().filter_map(name).collect()
}

pub async fn tunnel(
    stream: TcpStream,
    authority: &str,
    proxy: &Intercept,
) -> io::Result<impl Stream + use<>> {
    let request = finish(Request::connect(authority), authority, Some(proxy))?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(cause)?;
    let upgrade = async {
        let response: Response<Incoming> = sender.send_request(request).await?;
        match response.status() {
            status if status.is_success() => hyper::upgrade::on(response).await.map(Ok),
            status => Ok(Err(io::Error::other(format!("it answers {status}")))),
        }
    };
    drive(upgrade, connection.with_upgrades()).await?.map(TokioIo::new)
}

fn finish(head: Builder, host: &str, proxy: Option<&Intercept>) -> io::Result<Request<String>> {
    let mut head = head.header(HOST, host).header(USER_AGENT, http::USER_AGENT);
    if let Some(credentials) = proxy.and_then(Intercept::basic_auth) {
        head = head.header(PROXY_AUTHORIZATION, credentials);
    }
    head.body(String::new()).map_err(io::Error::other)
}

/// Runs `connection` for as long as `exchange` needs it.
async fn drive<T>(
    exchange: impl Future<Output = hyper::Result<T>>,
    connection: impl Future<Output = hyper::Result<()>>,
) -> io::Result<T> {
    let mut exchange = pin!(exchange);
    let ended = tokio::select! {
        biased;
        result = &mut exchange => return result.map_err(cause),
        ended = connection => ended,
    };
    exchange.await.map_err(|error| cause(ended.err().unwrap_or(error)))
}

/// Keeps a TLS error as one, since under TLS 1.3 a server refuses a client only after the handshake.
fn cause(error: hyper::Error) -> io::Error {
    let below = error.source().and_then(|source| source.downcast_ref::<io::Error>()?.get_ref());
    match below.and_then(|below| below.downcast_ref::<rustls::Error>()) {
        Some(tls) => io::Error::other(tls.clone()),
        None => io::Error::other(http::root_cause(&error)),
    }
}
