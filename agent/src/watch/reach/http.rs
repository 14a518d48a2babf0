//! One request on a connection that is already open. No body is read.

use std::error::Error;
use std::io;
use std::pin::pin;

use hyper::client::conn::http1;
use hyper::header::{CONNECTION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Request, Response, body::Incoming};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use url::{Position, Url};

use super::attempt::Stream;
use crate::remote::http;

pub async fn status(stream: impl Stream, url: &Url, proxy: Option<&Intercept>) -> io::Result<u16> {
    let start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
    let head = Request::get(&url[start..Position::AfterQuery]).header(CONNECTION, "close");
    let request = finish(head, &url[Position::BeforeHost..Position::AfterPort], proxy)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(cause)?;
    Ok(drive(sender.send_request(request), connection).await?.status().as_u16())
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
