//! A small HTTP server that slow or many clients cannot starve.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::OnceLock;

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use crate::duration::SECOND;
use crate::health::{Fault, Reason, Trouble};

/// Two servers stay well within the usual limit of 1,024 descriptors.
const MAX_CONNECTIONS: usize = 256;
const LONGEST_REQUEST: usize = 16 << 10;

pub type Response = hyper::Response<Full<Bytes>>;

pub fn response(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// The sockets of a socket unit. Call it before any child is started, which would inherit them, and before any
/// thread, since it changes the environment.
pub fn sockets_from_systemd() -> &'static [std::net::TcpListener] {
    static SOCKETS: OnceLock<Vec<std::net::TcpListener>> = OnceLock::new();
    SOCKETS.get_or_init(|| {
        let mut passed = listenfd::ListenFd::from_env();
        (0..passed.len()).filter_map(|index| passed.take_tcp_listener(index).ok()?).collect()
    })
}

async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match sockets_from_systemd().iter().find(|socket| socket.local_addr().is_ok_and(|own| own == address)) {
        Some(socket) => socket.set_nonblocking(true).and(TcpListener::from_std(socket.try_clone()?)),
        None => TcpListener::bind(address).await,
    }
}

/// Never returns. While it cannot listen, it says so in `trouble` and keeps trying.
pub async fn serve(address: SocketAddr, trouble: Trouble, answer: impl Fn(&Parts) -> Response + 'static) {
    let listener = loop {
        match listen(address).await {
            Ok(listener) => break listener,
            Err(error) => {
                let message = format!("the {} cannot listen on {address}: {error}", trouble.part());
                let hint = match error.kind() {
                    io::ErrorKind::AddrInUse => "See who has the port with `ss -ltnp`",
                    io::ErrorKind::PermissionDenied => "Use a port above 1023",
                    _ => "Compare `listen` with `ip address`",
                };
                trouble.set(Some(Fault::new(Reason::ServeFailed, message, hint)));
            }
        }
        sleep(SECOND).await;
    };
    trouble.set(None);
    let (answer, mut tasks, mut by_age) = (Rc::new(answer), JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(SECOND / 10).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        by_age.retain(|task| !task.is_finished());
        // An honest client is served at once, so the oldest is the one that holds on.
        if by_age.len() >= MAX_CONNECTIONS {
            by_age.pop_front().inspect(|oldest| oldest.abort());
        }
        by_age.push_back(tasks.spawn_local(converse(stream, answer.clone())));
        tokio::task::yield_now().await;
    }
}

async fn converse(stream: TcpStream, answer: Rc<impl Fn(&Parts) -> Response>) {
    let service = hyper::service::service_fn(|request: hyper::Request<hyper::body::Incoming>| {
        std::future::ready(Ok::<_, Infallible>(answer(&request.into_parts().0)))
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(10 * SECOND)
        .max_buf_size(LONGEST_REQUEST)
        .half_close(true);
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
