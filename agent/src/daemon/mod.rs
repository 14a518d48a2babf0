//! Starts, supervises and reloads the tasks.

mod claim;
pub mod control;
mod own_health;
mod sections;
mod services;
mod supervise;

use std::path::Path;
use std::rc::Rc;

use claim::Claim;
pub use claim::check_medium;
use control::{Request, Response};
use sd_notify::NotifyState;
pub use sections::Runner;
use services::Services;
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, sleep_until, timeout};

use crate::config::{Config, Subject};
use crate::duration::SECOND;
use crate::health::{Board, Reason, Troubles, Verdict};
use crate::host::changes::Changes;
use crate::host::clock::ClockSteps;
use crate::host::{http_server, store, unblock};
use crate::report::on_condition::OnCondition;
use crate::report::{log, systemd};
use crate::watch::Mode;

/// An outage must not hold up boot. A little under 10 s, which is the promise.
const READY_WITHIN: std::time::Duration = std::time::Duration::from_millis(9500);

#[derive(Clone)]
struct Daemon {
    runner: Runner,
    troubles: Troubles,
    on_condition: Rc<OnCondition>,
}

/// Runs until SIGTERM or SIGINT. A panic outside the supervised tasks ends the process.
pub async fn run(config_path: &Path, config: Config) -> Result<(), String> {
    supervise::log_panics();
    // A core dump would put tokens on a disk, and LimitCORE= does not hold where dumps are piped.
    let _ = nix::sys::prctl::set_dumpable(false);
    http_server::sockets_from_systemd();
    let catch = |kind| signal(kind).map_err(|error| format!("cannot catch signals: {error}"));
    let (hangups, mut terminate, mut interrupt) =
        (catch(SignalKind::hangup())?, catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let claim = Claim::take(&config.runtime_dir)?;
    let listener = listen(&config.runtime_dir)?;
    let daemon = Daemon::new(&config);
    tracing::info!("hostkeel {} is starting", env!("CARGO_PKG_VERSION"));

    let Daemon { runner, troubles, .. } = &daemon;
    let work = async {
        tokio::join!(
            biased;
            daemon.follow_config(config_path, &config, hangups),
            daemon.follow_clock(),
            daemon.end_startup_grace(),
            own_health::keep(runner, troubles),
            systemd::keep_status_line(&runner.board),
            systemd::feed_watchdog(&runner.context.tokens),
            make_state_dir(&config),
        )
    };
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = work => {}
        lost = daemon.serve_control(claim, listener) => lost?,
    }
    let _ = timeout(SECOND, systemd::notify(&[NotifyState::Stopping])).await;
    tracing::info!("stopping; the published files stay");
    Ok(())
}

fn listen(runtime_dir: &Path) -> Result<UnixListener, String> {
    control::listen(runtime_dir)
        .map_err(|error| format!("cannot make {}: {error}", control::socket_path(runtime_dir).display()))
}

async fn make_state_dir(config: &Config) {
    let dir = config.state_dir.clone();
    if let Err(error) = unblock(move || store::make_private_dir(&dir)).await {
        tracing::warn!(
            "cannot make state_dir {}: {error}; state is kept until the next boot only",
            config.state_dir.display()
        );
    }
}

impl Daemon {
    fn new(config: &Config) -> Self {
        let on_condition = Rc::<OnCondition>::default();
        let queue = on_condition.clone();
        let board = Board::new(move |change| {
            log::record(&change);
            queue.enqueue(change.now);
        });
        let changes = Changes::start().unwrap_or_else(|error| {
            tracing::warn!("inotify is not to be had ({error}), so changed files are noticed only by timers");
            Changes::default()
        });
        Self {
            runner: Runner::new(config, Mode::Run, board, changes),
            troubles: Troubles::default(),
            on_condition,
        }
    }

    async fn follow_config(&self, path: &Path, first: &Config, mut hangups: Signal) {
        let (mut services, refusal) = (Services::default(), self.troubles.entry("reload"));
        services.converge(first, &self.runner, &self.troubles, &self.on_condition).await;
        let first_attempts = async {
            for (name, _) in first.tokens() {
                self.runner.context.tokens.handle(name).tried().await;
            }
        };
        let _ = timeout(READY_WITHIN, first_attempts).await;
        let mut was_refused = false;
        loop {
            systemd::notify(&[NotifyState::Ready]).await;
            hangups.recv().await;
            let since = NotifyState::monotonic_usec_now();
            systemd::notify(&[NotifyState::Reloading].into_iter().chain(since).collect::<Vec<_>>()).await;
            let loaded = load_again(path, first).await;
            let verdict = loaded.as_ref().err().map(|why| {
                Verdict::new(
                    Reason::ReloadRefused,
                    format!("reload refused, and the old config runs on: {why}"),
                    "Mend it, check it with `hostkeel validate`, and send SIGHUP again",
                )
            });
            match (&loaded, &verdict) {
                (Ok(config), _) => {
                    services.converge(config, &self.runner, &self.troubles, &self.on_condition).await
                }
                // The condition stays the same, so it makes no entry.
                (_, Some(verdict)) if was_refused => tracing::warn!("{}", verdict.message),
                _ => {}
            }
            refusal.set(verdict);
            own_health::post(&self.runner, &self.troubles).await;
            was_refused = loaded.inspect(|_| tracing::info!("reloaded the config")).is_err();
        }
    }

    async fn follow_clock(&self) {
        let follow = async {
            let steps = ClockSteps::new()?;
            loop {
                steps.next().await?;
                tracing::info!("the clock was set, or the host has resumed; looking at everything again");
                self.runner.clock_steps.send_replace(());
                self.runner.wake.send_replace(());
                // A clock that is set over and over must not become a flood of requests.
                sleep(5 * SECOND).await;
            }
        };
        let Err(error): std::io::Result<std::convert::Infallible> = follow.await;
        tracing::warn!("cannot watch the clock for steps: {error}");
    }

    /// What was excused as not there yet must be judged again.
    async fn end_startup_grace(&self) {
        while tokio::time::Instant::now() < self.runner.board.startup_grace_ends() {
            sleep_until(self.runner.board.startup_grace_ends()).await;
            self.runner.wake.send_replace(());
        }
    }

    /// Returns only if another agent takes runtime_dir after it was deleted.
    async fn serve_control(&self, mut claim: Claim, mut listener: UnixListener) -> Result<(), String> {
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
                Response::Done
            }
        }
    }
}

async fn load_again(path: &Path, first: &Config) -> Result<Config, String> {
    let path = path.to_owned();
    let config = unblock(move || Config::load(&path)).await.map_err(|error| error.to_string())?;
    if (&config.runtime_dir, &config.state_dir) != (&first.runtime_dir, &first.state_dir) {
        return Err("a new runtime_dir or state_dir needs a restart".into());
    }
    check_medium(&config).map(|()| config)
}
