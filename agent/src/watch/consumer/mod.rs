//! `[consumer.NAME]`: a program that logs in once and never again.

pub mod config;
mod history;
mod judge;
mod restart;
mod stored;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use history::Expiry;
use judge::{HANDOVER, Seen};
use stored::StoredConsumer;

use super::{CannotLook, Context, Driver, Mode, Now, Schedule, Stored, Watcher};
use crate::act::restarts;
use crate::duration::{MINUTE, SECOND};
use crate::health::{Fault, Findings, Reason};
use crate::host::clock::Uptime;
use crate::host::process::{self, Process};
use crate::token::Handle;
use crate::watch::consumer::config::{Consumer, Login};
use crate::watch::consumer::restart::{Obstacle, Progress, record_unreadable};
use crate::watch::etcd::config::Etcd;

/// Between two scans for a second process that matches.
const LONGEST_GAP: Duration = MINUTE.saturating_mul(2);

struct ConsumerWatcher {
    config: Consumer,
    context: Rc<Context>,
    name: String,
    token: Handle,
    backup_token: Option<Handle>,
    stored: Stored<StoredConsumer>,
    state: StoredConsumer,
    /// Until `state` has been read from `stored`, nothing is restarted and nothing overwrites it.
    loaded: Result<(), Obstacle>,
    seen: Seen,
    /// The next look only shows the obstacle that `act` has found, and leads to no new try.
    has_new_obstacle: bool,
    /// What stopped the last try, where the preflight checks cannot see it.
    last_obstacle: Option<Obstacle>,
    /// The last count that etcd gave.
    voters: Option<usize>,
    /// When the matching processes last changed.
    changed: Uptime,
    next_scan: Uptime,
}

impl ConsumerWatcher {
    fn new(config: Consumer, context: Rc<Context>, driver: &mut Driver) -> Self {
        let backup = config.restart.as_ref().and_then(|restart| restart.kops_backup.as_ref());
        Self {
            name: driver.name().into(),
            token: context.tokens.handle(&config.token),
            backup_token: backup.and_then(|backup| Some(context.tokens.handle(backup.token.as_ref()?))),
            stored: driver.stored(stored::file_name(driver.name())),
            state: StoredConsumer::default(),
            loaded: Err(Obstacle::new("", "")),
            seen: Seen::default(),
            has_new_obstacle: false,
            last_obstacle: None,
            voters: None,
            changed: Uptime::now(),
            next_scan: Uptime::default(),
            config,
            context,
        }
    }

    fn etcd_lock(&self) -> Option<&Etcd> {
        self.config.restart.as_ref()?.etcd_lock.as_ref()
    }

    fn only_process(&self) -> Option<Process> {
        <[Process; 1]>::try_from(&self.seen.processes[..]).ok().map(|[process]| process)
    }

    /// With an azure.json, only a token tells which issuer it is.
    fn login(&self) -> Login {
        self.token
            .newest()
            .map_or(self.config.login, |token| if token.is_shared() { Login::Shared } else { Login::Own })
    }

    fn expiry(&self) -> Option<Expiry> {
        self.state.history.expiry(self.login(), self.only_process()?.started)
    }

    async fn update_seen(&mut self) -> io::Result<()> {
        self.token.tried().await;
        if self.loaded.is_err() {
            let stored = self.stored.get().map_err(record_unreadable);
            self.loaded = stored.map(|stored| self.state = stored.for_config(&self.config));
        }
        let has_changed = self.find_processes().await?;
        self.note_token();
        let started = self.only_process().map(|process| process.started);
        let unanswered = started.filter(|&started| !self.state.history.has_answer_since(started));
        if let Some(started) = unanswered.filter(|_| has_changed && self.login() == Login::Shared) {
            // The start is rounded up to a tick, and an answer before that would not count.
            tokio::time::sleep(started - Uptime::now()).await;
            // What IMDS serves now is the best evidence of what the new process got.
            let _ = self.token.refresh().await;
            self.note_token();
        }
        self.seen.expiry = self.expiry();
        self.seen.has_run = self.state.last_process.is_some();
        self.seen.progress = match &self.state.attempt {
            Some(attempt) => Some(attempt.progress(&self.seen.processes, self.etcd_lock()).await),
            None => self.restart_by_another().await,
        };
        self.seen.restart_began = self.state.attempt.as_ref().map(|attempt| attempt.began);
        // Before the first post, so that the journal never promises a restart that cannot happen.
        if has_changed {
            self.seen.obstacle = self.config_obstacle().await;
        }
        Ok(())
    }

    /// While another section restarts the same program, its absence is no fault.
    async fn restart_by_another(&self) -> Option<Progress> {
        let last = self.state.last_process.filter(|_| self.seen.processes.is_empty())?;
        let other = restarts::by_another(&self.context.store, &self.name, last).await.ok()??;
        (Uptime::now() < other.until).then(|| Progress::Waiting(format!("see consumer:{}", other.consumer)))
    }

    async fn config_obstacle(&mut self) -> Option<Obstacle> {
        let restart = self.config.restart.clone().filter(|_| self.state.attempt.is_none())?;
        self.check_config(&restart, self.only_process()?).await.err()
    }

    /// True if they are not those of the last look. While the one process runs, a scan is rare.
    async fn find_processes(&mut self) -> io::Result<bool> {
        let is_settled = self.state.attempt.is_none() && self.only_process().is_some_and(Process::is_running);
        if is_settled && Uptime::now() < self.next_scan {
            return Ok(false);
        }
        let found = process::find(self.config.process.expose()).await?;
        self.next_scan = Uptime::now() + self.interval(5, LONGEST_GAP);
        let has_changed = found != self.seen.processes;
        if has_changed {
            self.seen.processes = found;
            self.changed = Uptime::now();
            self.seen.obstacle = None;
            self.last_obstacle = None;
        }
        if let Some(&process) = self.seen.processes.last() {
            self.state.last_process = Some(process);
        }
        Ok(has_changed)
    }

    fn note_token(&mut self) {
        let Some(token) = self.token.newest() else { return };
        let started = self.only_process().map(|process| process.started);
        self.state.history.note(&token, started);
    }

    async fn save(&self) {
        if self.loaded.is_ok()
            && let Err(error) = self.stored.save_now(self.state.clone()).await
        {
            tracing::warn!("consumer:{}: cannot store what it has seen: {error}", self.name);
        }
    }

    /// Looks for obstacles as soon as the token is due, so that they show before IMDS has a new one.
    /// Says whether a restart may be tried now.
    async fn run_guards(&mut self) -> bool {
        if let Some(obstacle) = self.config_obstacle().await {
            self.seen.obstacle = Some(obstacle);
            return false;
        }
        let now = Uptime::now();
        let due = self.seen.expiry.filter(|expiry| expiry.due <= now && self.state.attempt.is_none());
        let (Some(restart), Some(process), Some(expiry)) = (&self.config.restart, self.only_process(), due)
        else {
            self.seen.obstacle = None;
            return false;
        };
        let has_later_token = self.login() == Login::Own || self.state.history.outlives(expiry, now);
        // In the handover the agent has no token to look with, and that is no obstacle.
        if !has_later_token && self.token.current().is_none() && now < expiry.latest + HANDOVER {
            self.seen.obstacle.take_if(|obstacle| obstacle.is_lasting);
            return false;
        }
        let obstacle = self.preflight(restart, process).await.err();
        let is_ready = has_later_token && obstacle.is_none();
        self.seen.obstacle = obstacle.or(self.last_obstacle.clone());
        is_ready
    }

    /// Says whether the program has been told to stop.
    async fn restart_if_ready(&mut self) -> bool {
        if self.run_guards().await
            && let (Some(restart), Some(process), Some(expiry)) =
                (self.config.restart.clone(), self.only_process(), self.seen.expiry)
        {
            self.last_obstacle = self.restart(&restart, process, expiry).await.err();
            self.seen.obstacle.clone_from(&self.last_obstacle);
            return self.last_obstacle.is_none();
        }
        false
    }

    /// The time between looks, for `looks` of them in a token's life.
    fn interval(&self, looks: u32, longest: Duration) -> Duration {
        (self.state.history.longest_life().unwrap_or_default() / looks).clamp(SECOND / 4, longest)
    }

    /// A process that is awaited is looked for often at first, and then less so.
    fn next_look(&self) -> Uptime {
        let now = Uptime::now();
        let awaiting = |since: Uptime| now + ((now - since) / 10).clamp(SECOND / 10, 5 * SECOND);
        match (&self.state.attempt, self.only_process(), self.seen.expiry) {
            (Some(attempt), ..) => awaiting(attempt.began),
            (None, None, _) => awaiting(self.changed),
            (None, _, None) => now + MINUTE,
            // At random, or the hosts that wait for the lock would always come in the same order.
            _ if self.seen.obstacle.is_some() => {
                now + self.interval(20, MINUTE / 2).mul_f64(0.5 + fastrand::f64())
            }
            _ => self.next_scan,
        }
    }
}

impl Watcher for ConsumerWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        Schedule::every(LONGEST_GAP)
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        if let Err(error) = self.update_seen().await {
            self.seen = Seen::default();
            let hint = "Look for a stuck process in `journalctl -k`";
            return Err(
                Fault::new(Reason::CheckFailed, format!("cannot list processes: {error}"), hint).into()
            );
        }
        // The daemon runs the guards in `act`, so that a slow one does not delay the news of an expired token.
        if self.context.mode == Mode::Check {
            self.run_guards().await;
        }
        if self.loaded.is_ok() {
            self.stored.set(self.state.clone());
        }
        Ok(Seen { next_look: self.next_look(), ..self.seen.clone() })
    }

    fn judge(&self, seen: &Seen, now: &Now) -> Findings {
        judge::judge(&self.config, seen, now.uptime)
    }

    async fn act(&mut self, seen: &Seen, _: &[Fault]) -> bool {
        if std::mem::take(&mut self.has_new_obstacle) {
            return false;
        }
        match seen.progress {
            Some(Progress::Done) => {
                self.finish().await;
                false
            }
            Some(Progress::NotTriggered) => {
                self.abandon().await;
                true
            }
            _ => {
                let has_begun = self.restart_if_ready().await;
                let has_changed = self.seen.obstacle != seen.obstacle;
                self.has_new_obstacle = has_changed && self.seen.obstacle.is_some();
                has_begun || has_changed
            }
        }
    }

    async fn changed(&mut self) {
        let process = self.only_process();
        let ended = async {
            match process {
                Some(process) => process.ended().await,
                None => std::future::pending().await,
            }
        };
        // A blocked try may ask the issuer itself, and that answer must not start the next try.
        let follows_issuer = self.seen.obstacle.is_none();
        tokio::select! {
            () = self.token.answered(), if follows_issuer => {}
            () = ended => {}
        }
    }
}
