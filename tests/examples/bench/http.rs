//! Plain HTTP, with a connection for each request.

use std::io::{Read, Write};
use std::net::TcpStream;

/// Gives the body of a reply that says success. `headers` are whole lines.
pub fn send(address: &str, method: &str, path: &str, headers: &str, body: &str) -> Result<String, String> {
    let request = format!(
        "{method} {path} HTTP/1.0\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut reply = String::new();
    let exchange =
        |mut stream: TcpStream| stream.write_all(request.as_bytes()).and(stream.read_to_string(&mut reply));
    TcpStream::connect(address).and_then(exchange).map_err(|error| error.to_string())?;
    match reply.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1).is_some_and(|status| status.starts_with('2')) => {
            Ok(body.into())
        }
        _ => Err(reply),
    }
}
