//! Two of etcd's gRPC calls. Every client port serves gRPC, while that of k3s and RKE2 has no JSON gateway.

use std::error::Error as StdError;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Request;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

use super::protobuf::{Field, Fields};
use super::{Header, Member, Status};

/// A list of 16 members has a few KiB.
const MAX_REPLY: usize = 64 << 10;

/// A message begins with a flag for compression and its length. So this is an empty one.
const PREFIX: [u8; 5] = [0; 5];

/// `url` gives the scheme, and the name to expect in the member's certificate. The caller limits the time.
pub async fn status(stream: TcpStream, url: &Url, tls: &ClientConfig) -> anyhow::Result<Status> {
    let (reply, mut status) = (call(stream, url, tls, "Maintenance/Status").await?, Status::default());
    for field in fields(&reply) {
        match field {
            (1, Field::Bytes(bytes)) => status.header = header(bytes),
            (4, Field::Number(leader)) => status.leader = leader,
            (8, Field::Bytes(error)) => status.errors.push(text(error)),
            _ => {}
        }
    }
    Ok(status)
}

pub async fn members(stream: TcpStream, url: &Url, tls: &ClientConfig) -> anyhow::Result<Vec<Member>> {
    let reply = call(stream, url, tls, "Cluster/MemberList").await?;
    let members = fields(&reply).filter_map(|field| match field {
        (2, Field::Bytes(bytes)) => Some(member(bytes)),
        _ => None,
    });
    Ok(members.collect())
}

fn header(message: &[u8]) -> Header {
    let mut header = Header::default();
    for field in fields(message) {
        match field {
            (1, Field::Number(id)) => header.cluster_id = id,
            (2, Field::Number(id)) => header.member_id = id,
            _ => {}
        }
    }
    header
}

fn member(message: &[u8]) -> Member {
    let mut member = Member::default();
    for field in fields(message) {
        match field {
            (1, Field::Number(id)) => member.id = id,
            (2, Field::Bytes(name)) => member.name = text(name),
            (3, Field::Bytes(url)) => member.peer_urls.push(text(url)),
            (4, Field::Bytes(url)) => member.client_urls.push(text(url)),
            (5, Field::Number(flag)) => member.is_learner = flag != 0,
            _ => {}
        }
    }
    member
}

fn fields(message: &[u8]) -> Fields<'_> {
    Fields::of_head(message, message.len())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Sends an empty request, and gives the reply's message.
async fn call(stream: TcpStream, url: &Url, tls: &ClientConfig, method: &str) -> anyhow::Result<Bytes> {
    let request = Request::post(format!("{}/etcdserverpb.{method}", url.origin().ascii_serialization()))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from_static(&PREFIX)))?;
    stream.set_nodelay(true)?;
    if url.scheme() == "http" {
        return exchange(stream, request).await;
    }
    let mut tls = tls.clone();
    tls.alpn_protocols = vec![b"h2".into()];
    let name = ServerName::try_from(super::host_of(url).to_owned())?;
    exchange(TlsConnector::from(Arc::new(tls)).connect(name, stream).await?, request).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> anyhow::Result<Bytes> {
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    // It ends when `sender` is dropped.
    tokio::spawn(connection);
    let body = Limited::new(sender.send_request(request).await?.into_body(), MAX_REPLY);
    let reply = body.collect().await.map_err(|error: Box<dyn StdError + Send + Sync>| anyhow!(error))?;
    let code = reply.trailers().and_then(|trailers| trailers.get("grpc-status"));
    ensure!(code.is_some_and(|code| code == "0"), "it refuses the call, or is not etcd");
    let reply = reply.to_bytes();
    reply.get(PREFIX.len()..).map(|message| reply.slice_ref(message)).context("its reply is empty")
}
