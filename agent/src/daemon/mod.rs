//! Starts, supervises and reloads the tasks.

mod claim;
pub mod control;
mod history;
mod leftovers;
mod own_health;
mod receivers;
mod reload;
mod requests;
mod sections;
mod services;
mod state;
mod supervise;

use std::path::Path;

use anyhow::Context;
use claim::Claim;
pub use claim::require_tmpfs;
pub use reload::NODE_LIMIT;
use sd_notify::NotifyState;
pub use sections::Runner;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, sleep_until, timeout};

use crate::duration::SECOND;
use crate::health::{Board, Troubles};
use crate::host::changes::Changes;
use crate::host::clock::ClockSteps;
use crate::host::{http_server, store};
use crate::node::{Effective, Follower};
use crate::report::{log, systemd};
use crate::watch::Config;
use crate::watch::Mode;

#[derive(Clone)]
struct Daemon {
    runner: Runner,
    troubles: Troubles,
}

/// Runs until SIGTERM or SIGINT. A panic outside the supervised tasks ends the process.
pub async fn run(config_path: &Path, node: Follower, first: Effective) -> anyhow::Result<()> {
    let config = &first.config;
    supervise::log_panics();
    // A core dump would put tokens on a disk, and LimitCORE= does not hold where dumps are piped.
    let _ = nix::sys::prctl::set_dumpable(false);
    // Where huge pages are always on, each thread's stack would take 2 MiB of the unit's limit.
    let _ = nix::sys::prctl::set_thp_disable(true);
    http_server::sockets_from_systemd();
    let catch = |kind| signal(kind).context("cannot catch signals");
    let (hangups, mut terminate, mut interrupt) =
        (catch(SignalKind::hangup())?, catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let claim = Claim::take(&config.runtime_dir)?;
    store::sweep_drafts(&store::private_dir(&config.runtime_dir));
    let listener = requests::listen(&config.runtime_dir)?;
    let daemon = Daemon::new(config);
    tracing::info!("hostkeel {} is starting", env!("CARGO_PKG_VERSION"));

    let Daemon { runner, troubles, .. } = &daemon;
    let work = async {
        tokio::join!(
            biased;
            daemon.follow_config(config_path, node, &first, hangups),
            daemon.follow_clock(),
            daemon.end_startup_grace(),
            own_health::keep(runner, troubles),
            systemd::keep_status_line(&runner.board),
            systemd::feed_watchdog(&runner.context.tokens),
            history::keep(runner),
            state::keep_on_disk(runner, troubles.entry("state")),
        )
    };
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = work => {}
        lost = daemon.serve_control(claim, listener) => lost?,
    }
    history::save(runner);
    runner.pagers.stop().await;
    let stop =
        async { tokio::join!(systemd::notify(&[NotifyState::Stopping]), runner.context.store.flush()) };
    let _ = timeout(SECOND, stop).await;
    tracing::info!("stopping; the published files stay");
    Ok(())
}

impl Daemon {
    fn new(config: &Config) -> Self {
        let board = Board::new(|change| log::record(&change));
        let changes = Changes::start().unwrap_or_else(|error| {
            tracing::warn!("inotify is unavailable ({error}), so changed files are noticed only by timers");
            Changes::default()
        });
        let runner = Runner::new(config, Mode::Run, board, changes);
        history::restore(&runner, config);
        Self { runner, troubles: Troubles::default() }
    }

    async fn follow_clock(&self) {
        let follow = async {
            let steps = ClockSteps::new()?;
            loop {
                steps.next().await?;
                tracing::info!("the clock was set, or the host has resumed; looking at everything again");
                self.runner.context.clock_steps.send_replace(());
                self.runner.wake.send_replace(());
                // A clock that is set over and over must not become a flood of requests.
                sleep(5 * SECOND).await;
            }
        };
        let Err(error): std::io::Result<std::convert::Infallible> = follow.await;
        tracing::warn!("cannot watch the clock for steps: {error}");
    }

    /// What was Pending because it was absent must be judged again when the grace ends.
    async fn end_startup_grace(&self) {
        while tokio::time::Instant::now() < self.runner.board.startup_grace_ends() {
            sleep_until(self.runner.board.startup_grace_ends()).await;
            self.runner.wake.send_replace(());
        }
    }
}
