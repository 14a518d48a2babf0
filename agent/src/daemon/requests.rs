//! Answers the commands, and keeps the way to the agent open.

use std::path::Path;

use tokio::net::UnixListener;
use tokio::time::{sleep, timeout};

use super::claim::Claim;
use super::control::{self, Request, Response};
use super::{Daemon, Runner, own_health};
use crate::config::Subject;
use crate::duration::SECOND;

pub(super) fn listen(runtime_dir: &Path) -> Result<UnixListener, String> {
    control::listen(runtime_dir)
        .map_err(|error| format!("cannot make {}: {error}", control::socket_path(runtime_dir).display()))
}

impl Daemon {
    /// Returns only if another agent takes runtime_dir after it was deleted.
    pub(super) async fn serve_control(
        &self,
        mut claim: Claim,
        mut listener: UnixListener,
    ) -> Result<(), String> {
        let runtime_dir = &self.runner.context.runtime_dir;
        let socket = control::socket_path(runtime_dir);
        let damage = self.runner.context.changes.watch(vec![socket.clone(), claim.path.clone()]);
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => {
                        let daemon = self.clone();
                        tokio::task::spawn_local(control::converse(stream, async move |request| daemon.answer(request).await));
                    }
                    Err(_) => sleep(SECOND / 10).await,
                },
                _ = timeout(30 * SECOND, damage.changed()) => {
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
            Request::Refresh { name } => context
                .tokens
                .handle(&name)
                .insist()
                .await
                .map_or_else(Response::Failed, |changed| Response::Refreshed { changed }),
            Request::Wake => {
                own_health::post(&self.runner, &self.troubles).await;
                wake.send_replace(());
                Response::Woken { state_dir: context.store.dir().into() }
            }
        }
    }
}
