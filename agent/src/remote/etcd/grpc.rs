//! Recognises a client port that serves only gRPC, as it does with `--listen-client-http-urls`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(3);

const HTTP_1_REQUEST: &[u8] = b"GET /version HTTP/1.0\r\n\r\n";
const HTTP_2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The header of an HTTP/2 frame: length, type, flags and stream.
type FrameHeader = [u8; 9];

/// Whether the port turns HTTP/1 away, and speaks HTTP/2.
pub async fn serves_only_grpc(url: &Url, tls: &ClientConfig) -> bool {
    let turns_away = match timeout(TIMEOUT, first_bytes(url, tls, b"http/1.1", HTTP_1_REQUEST)).await {
        Ok(Ok(bytes)) => !bytes.starts_with(b"HTTP/"),
        Ok(Err(_)) => true,
        Err(_) => false,
    };
    // An HTTP/2 server begins with its settings, which are frame type 4 on stream 0.
    turns_away
        && matches!(
            timeout(TIMEOUT, first_bytes(url, tls, b"h2", HTTP_2_PREFACE)).await,
            Ok(Ok([0, _, _, 4, 0, 0, 0, 0, 0]))
        )
}

async fn first_bytes(
    url: &Url,
    tls: &ClientConfig,
    protocol: &[u8],
    request: &[u8],
) -> io::Result<FrameHeader> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, url.port_or_known_default().unwrap_or_default())).await?;
    if url.scheme() == "http" {
        return exchange(stream, request).await;
    }
    let mut tls = tls.clone();
    tls.alpn_protocols = vec![protocol.into()];
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    exchange(TlsConnector::from(Arc::new(tls)).connect(name, stream).await?, request).await
}

async fn exchange(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &[u8],
) -> io::Result<FrameHeader> {
    let mut header = FrameHeader::default();
    stream.write_all(request).await?;
    stream.flush().await?;
    stream.read_exact(&mut header).await.map(|_| header)
}
