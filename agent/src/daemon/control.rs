//! The control socket: one line of JSON each way. Only the agent's own user may connect.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use crate::duration::{MINUTE, SECOND, human};
use crate::health::Condition;
use crate::host::store::{private_dir, remove_if_there};

const NAME: &str = "control.sock";
const MAX_REQUEST: u64 = 4 << 10;
const MAX_RESPONSE: u64 = 64 << 20;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Status,
    Refresh {
        name: String,
    },
    /// Something in the store, or in the cloud, has changed: look again now.
    Wake,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Conditions(Vec<Condition>),
    Refreshed { changed: bool },
    Woken { state_dir: PathBuf },
    Failed(String),
}

pub fn socket_path(runtime_dir: &Path) -> PathBuf {
    runtime_dir.join(NAME)
}

/// A socket's address holds 107 bytes, so a longer one goes through an open directory.
fn address(dir: &Path) -> io::Result<(PathBuf, Option<File>)> {
    if socket_path(dir).as_os_str().len() <= 107 {
        return Ok((socket_path(dir), None));
    }
    let open = File::open(dir)?;
    Ok((format!("/proc/self/fd/{}/{NAME}", open.as_raw_fd()).into(), Some(open)))
}

/// Binds in the private directory, so that nobody can connect before the mode is set.
pub(super) fn listen(runtime_dir: &Path) -> io::Result<UnixListener> {
    let (draft, _dir) = address(&private_dir(runtime_dir))?;
    remove_if_there(&draft)?;
    let listener = UnixListener::bind(&draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(&draft, socket_path(runtime_dir))?;
    Ok(listener)
}

pub(super) async fn serve_client(mut stream: UnixStream, answer: impl AsyncFnOnce(Request) -> Response) {
    let response = match timeout(CLIENT_TIMEOUT, receive(&mut stream, MAX_REQUEST)).await {
        Ok(Ok(request)) => answer(request).await,
        _ => Response::Failed(
            "the request is over the limit of 4 KiB, or not understood; do the command and the agent have the same version?".into(),
        ),
    };
    let _ = timeout(CLIENT_TIMEOUT, send(&mut stream, &response)).await;
}

/// The error says why no agent answers.
pub async fn ask(runtime_dir: &Path, request: Request) -> anyhow::Result<Response> {
    let exchange = async {
        let (path, _dir) = address(runtime_dir)?;
        let mut stream = UnixStream::connect(path).await?;
        send(&mut stream, &request).await?;
        receive(&mut stream, MAX_RESPONSE).await
    };
    // Status comes from memory, and node-problem-detector waits only so long.
    let limit = if matches!(request, Request::Refresh { .. }) { 3 * MINUTE } else { 5 * SECOND };
    let place = runtime_dir.display();
    let outcome = timeout(limit, exchange)
        .await
        .map_err(|_| anyhow!("the agent on {place} does not answer within {}", human(limit)))?;
    outcome.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            anyhow!("no agent runs on {place}; see `systemctl status hostkeel`")
        }
        io::ErrorKind::PermissionDenied => {
            anyhow!("only the agent's own user may ask the agent on {place}; try sudo")
        }
        _ => anyhow!("the agent on {place} does not answer: {error}"),
    })
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream, limit: u64) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(limit)).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
