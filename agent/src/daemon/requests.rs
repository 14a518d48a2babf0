//! Answers the commands, and makes the control socket again if it is deleted.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use tokio::net::UnixListener;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::claim::Claim;
use super::control::{self, Request, Response};
use super::{Daemon, Runner, own_health};
use crate::config::Subject;
use crate::duration::SECOND;

/// Each client holds a descriptor, and tokens need some too.
const MAX_CLIENTS: usize = 128;

/// At the limit, the oldest client makes room once it has had this long.
const MIN_CLIENT_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Clients(VecDeque<(Instant, JoinHandle<()>)>);

impl Clients {
    async fn add(&mut self, client: impl Future<Output = ()> + 'static) {
        self.0.retain(|(_, task)| !task.is_finished());
        self.0.push_back((Instant::now(), spawn_local(client)));
        if self.0.len() > MAX_CLIENTS
            && let Some((since, mut oldest)) = self.0.pop_front()
            && timeout_at(since + MIN_CLIENT_TIME, &mut oldest).await.is_err()
        {
            oldest.abort();
            let _ = oldest.await;
        }
    }
}

pub(super) fn listen(runtime_dir: &Path) -> anyhow::Result<UnixListener> {
    control::listen(runtime_dir)
        .with_context(|| format!("cannot make {}", control::socket_path(runtime_dir).display()))
}

impl Daemon {
    /// Returns only if another agent takes runtime_dir after it was deleted.
    pub(super) async fn serve_control(
        &self,
        mut claim: Claim,
        mut listener: UnixListener,
    ) -> anyhow::Result<()> {
        let runtime_dir = &self.runner.context.runtime_dir;
        let socket = control::socket_path(runtime_dir);
        let file_changes = self.runner.context.changes.watch(vec![socket.clone(), claim.path.clone()]);
        let mut clients = Clients::default();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => {
                        let daemon = self.clone();
                        let answer = async move |request| daemon.answer(request).await;
                        clients.add(control::serve_client(stream, answer)).await;
                    }
                    Err(_) => sleep(SECOND / 10).await,
                },
                _ = timeout(30 * SECOND, file_changes.changed()) => {
                    // Either fails while the directory is still being deleted, or the tmpfs is full.
                    if !claim.holds() {
                        match Claim::take(runtime_dir) {
                            Ok(again) => claim = again,
                            Err(why) if claim.path.exists() => return Err(why),
                            Err(_) => continue,
                        }
                    }
                    if !socket.exists() {
                        listener = listen(runtime_dir).unwrap_or(listener);
                    }
                }
            }
        }
    }

    async fn answer(&self, request: Request) -> Response {
        let Runner { context, board, wake, .. } = &self.runner;
        match request {
            Request::Status => {
                if !board.has(&Subject::agent()) {
                    own_health::post(&self.runner, &self.troubles).await;
                }
                Response::Conditions(board.conditions())
            }
            Request::Refresh { name } if !board.has(&Subject::new("token", &name)) => {
                Response::Failed("the running agent has no such token; does it need a reload?".into())
            }
            Request::Refresh { name } => context.tokens.handle(&name).force_refresh().await.map_or_else(
                |why| Response::Failed(why.to_string()),
                |changed| Response::Refreshed { changed },
            ),
            Request::Wake => {
                own_health::post(&self.runner, &self.troubles).await;
                wake.send_replace(());
                Response::Woken { state_dir: context.store.dir().into() }
            }
        }
    }
}
