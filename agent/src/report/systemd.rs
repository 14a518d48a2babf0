//! Readiness, the status line and the watchdog.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use sd_notify::NotifyState;
use tokio::time::sleep;

use crate::duration::SECOND;
use crate::health::Board;
use crate::host::unblock;
use crate::token::Tokens;

/// Does nothing outside systemd. The send blocks while systemd is not reading, so it has a thread.
pub async fn notify(states: &[NotifyState<'_>]) {
    let Ok(socket) = std::env::var("NOTIFY_SOCKET") else { return };
    let text = states.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    let send = move || match socket.strip_prefix('@') {
        // sd-notify knows no abstract sockets, which systemd uses in containers.
        Some(name) => UnixDatagram::unbound()?
            .send_to_addr(text.as_bytes(), &SocketAddr::from_abstract_name(name)?)
            .map(drop),
        None => sd_notify::notify(&[NotifyState::Custom(&text)]),
    };
    if let Err(error) = unblock(send).await {
        tracing::debug!("cannot notify systemd: {error}");
    }
}

pub async fn feed_watchdog(tokens: &Tokens) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if tokens.make_progress() {
            notify(&[NotifyState::Watchdog]).await;
        }
        sleep(limit / 3).await;
    }
}

pub async fn keep_status_line(board: &Board) {
    let (mut changes, mut shown) = (board.subscribe(), String::new());
    loop {
        let line = super::summary(&board.conditions());
        if line != shown {
            notify(&[NotifyState::Status(&line)]).await;
            shown = line;
        }
        sleep(SECOND / 10).await;
        let _ = changes.changed().await;
    }
}
