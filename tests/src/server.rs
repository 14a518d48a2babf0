//! A small HTTP server for simulators. A handler can also misbehave on the raw connection.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Instant, SystemTime};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use url::Url;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub at: Instant,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn query(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Clone, Debug)]
pub enum Response {
    Whole {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// These bytes, head and all, and then the connection closes.
    Raw(Vec<u8>),
    /// Says nothing until the client leaves.
    Hang,
    /// A 200 whose body comes a byte at a time, for ever.
    Drip,
    /// A 200 whose body comes at full speed, for ever.
    Flood,
    Close,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        let headers = vec![
            ("Date".into(), httpdate::fmt_http_date(SystemTime::now())),
            ("Content-Type".into(), "application/json".into()),
        ];
        Self::Whole { status, headers, body: body.to_string() }
    }

    /// Sets or replaces a header.
    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        if let Self::Whole { headers, .. } = &mut self {
            headers.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
            headers.push((name.into(), value.to_string()));
        }
        self
    }

    fn send(self, stream: &mut (impl Read + Write), with_body: bool) -> io::Result<()> {
        let (piece, gap) = match self {
            Self::Whole { status, headers, body } => {
                let headers: String =
                    headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                return stream
                    .write_all((head + if with_body { &body } else { "" }).as_bytes())
                    .and_then(|()| stream.flush());
            }
            Self::Raw(bytes) => return stream.write_all(&bytes).and_then(|()| stream.flush()),
            Self::Hang => return stream.read(&mut [0]).map(drop),
            Self::Close => return Ok(()),
            Self::Drip => (1, 200),
            Self::Flood => (1 << 16, 0),
        };
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
        loop {
            stream.write_all(&vec![b' '; piece])?;
            thread::sleep(std::time::Duration::from_millis(gap));
        }
    }
}

/// Listens until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    /// With no final slash.
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_on("127.0.0.1:0", None, handler)
    }

    pub fn start_on(
        address: &str,
        tls: Option<ServerConfig>,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let server = Self { address, url, requests: Arc::default(), stopped: Arc::default() };
        let (requests, stopped, tls) = (server.requests.clone(), server.stopped.clone(), tls.map(Arc::new));
        let respond = Arc::new(move |request: Request| {
            requests.lock().unwrap().push(request.clone());
            handler(&request)
        });
        let base = Url::parse(&server.url).unwrap();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let (respond, tls, base) = (respond.clone(), tls.clone(), base.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &base, &*respond)
                    }
                    None => serve(stream, &base, &*respond),
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: impl Read + Write, base: &Url, respond: &dyn Fn(Request) -> Response) -> io::Result<()> {
    let request = read_request(&mut stream, base)?;
    let with_body = request.method != "HEAD";
    respond(request).send(&mut stream, with_body)
}

fn read_request(stream: &mut impl Read, base: &Url) -> io::Result<Request> {
    let (mut bytes, mut piece) = (Vec::new(), [0; 8192]);
    loop {
        match stream.read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => bytes.extend_from_slice(&piece[..count]),
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = head.parse(&bytes).map_err(io::Error::other)? else {
            continue;
        };
        let request = Request {
            method: head.method.unwrap().into(),
            url: base.join(head.path.unwrap()).map_err(io::Error::other)?,
            headers: head
                .headers
                .iter()
                .map(|header| (header.name.into(), String::from_utf8_lossy(header.value).into()))
                .collect(),
            body: bytes[length..].to_vec(),
            at: Instant::now(),
        };
        if request.body.len() >= request.header("content-length").map_or(0, |length| length.parse().unwrap())
        {
            return Ok(request);
        }
    }
}

/// A loopback port that nothing listens on just now.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
