//! `[consumer.NAME]`: a program that logs in once and never again.

pub mod config;
mod history;
mod judge;
mod memory;
mod restart;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use history::Expiry;
use judge::{HANDOVER, Seen, judge};
use memory::Memory;

use super::{Context, OldWatcher};
use crate::act::restarts;
use crate::duration::{MINUTE, SECOND};
use crate::health::{Gauge, Reason, Reporter, Verdict};
use crate::host::clock::Uptime;
use crate::host::process::{self, Process};
use crate::token::Handle;
use crate::watch::consumer::config::{Consumer, Login};
use crate::watch::consumer::restart::{Obstacle, Progress};
use crate::watch::etcd::config::Etcd;

pub(super) struct ConsumerWatcher {
    config: Consumer,
    context: Rc<Context>,
    name: String,
    token: Handle,
    backup_token: Option<Handle>,
    memory: Memory,
    /// Until the stored memory has been read, nothing is restarted and nothing overwrites it.
    loaded: Result<(), Obstacle>,
    seen: Seen,
    /// Whether `act` is to try a restart.
    is_ready: bool,
    /// Whether `act` is to store `memory`.
    is_unsaved: bool,
    /// What stopped the last try, where the preflight checks cannot see it.
    last_obstacle: Option<Obstacle>,
    /// The last count that etcd gave.
    voters: Option<usize>,
    /// When the matching processes last changed.
    changed: Uptime,
    next_scan: Uptime,
    next_look: Uptime,
}

impl ConsumerWatcher {
    pub fn new(config: Consumer, context: Rc<Context>) -> Self {
        let backup = config.restart.as_ref().and_then(|restart| restart.kops_backup.as_ref());
        Self {
            name: String::new(),
            token: context.tokens.handle(&config.token),
            backup_token: backup.and_then(|backup| Some(context.tokens.handle(backup.token.as_ref()?))),
            memory: Memory::default(),
            loaded: Err(Obstacle::new("", "")),
            seen: Seen::default(),
            is_ready: false,
            is_unsaved: false,
            last_obstacle: None,
            voters: None,
            changed: Uptime::now(),
            next_scan: Uptime::default(),
            next_look: Uptime::default(),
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
        self.memory.history.expiry(self.login(), self.only_process()?.started)
    }

    async fn look(&mut self) -> io::Result<()> {
        self.token.tried().await;
        if self.loaded.is_err() {
            let memory = Memory::load(&self.context.store, &self.name, &self.config).await;
            self.loaded = memory.map(|memory| self.memory = memory);
        }
        let has_changed = self.find_processes().await?;
        self.note_token();
        let started = self.only_process().map(|process| process.started);
        let unanswered = started.filter(|&started| !self.memory.history.has_answer_since(started));
        if let Some(started) = unanswered.filter(|_| has_changed && self.login() == Login::Shared) {
            // The start is rounded up to a tick, and an answer before that would not count.
            tokio::time::sleep(started - Uptime::now()).await;
            // What IMDS serves now is the best evidence of what the new process got.
            let _ = self.token.refresh().await;
            self.note_token();
        }
        self.seen.expiry = self.expiry();
        self.seen.has_run = self.memory.last_process.is_some();
        self.seen.progress = match &self.memory.attempt {
            Some(attempt) => Some(attempt.progress(&self.seen.processes, self.etcd_lock()).await),
            None => self.restart_by_another().await,
        };
        self.seen.restart_began = self.memory.attempt.as_ref().map(|attempt| attempt.began);
        // Before the first post, so that the journal never promises a restart that cannot happen.
        if has_changed {
            self.seen.obstacle = self.config_obstacle().await;
        }
        Ok(())
    }

    /// While another section restarts the same program, its absence is no fault.
    async fn restart_by_another(&self) -> Option<Progress> {
        let last = self.memory.last_process.filter(|_| self.seen.processes.is_empty())?;
        let other = restarts::by_another(&self.context.store, &self.name, last).await.ok()??;
        (Uptime::now() < other.until).then(|| Progress::Waiting(format!("see consumer:{}", other.consumer)))
    }

    async fn config_obstacle(&mut self) -> Option<Obstacle> {
        let restart = self.config.restart.clone().filter(|_| self.memory.attempt.is_none())?;
        self.check_config(&restart, self.only_process()?).await.err()
    }

    /// True if they are not those of the last look. While the one process runs, a scan is rare.
    async fn find_processes(&mut self) -> io::Result<bool> {
        let is_settled =
            self.memory.attempt.is_none() && self.only_process().is_some_and(Process::is_running);
        if is_settled && Uptime::now() < self.next_scan {
            return Ok(false);
        }
        let found = process::find(self.config.process.expose()).await?;
        self.next_scan = Uptime::now() + self.interval(5, 2 * MINUTE);
        let has_changed = found != self.seen.processes;
        if has_changed {
            (self.seen.processes, self.changed) = (found, Uptime::now());
            (self.seen.obstacle, self.last_obstacle) = (None, None);
        }
        if let Some(&process) = self.seen.processes.last() {
            self.is_unsaved |= self.memory.last_process.replace(process) != Some(process);
        }
        Ok(has_changed)
    }

    fn note_token(&mut self) {
        let Some(token) = self.token.newest() else { return };
        let (before, started) = (self.expiry(), self.only_process().map(|process| process.started));
        self.is_unsaved |= self.memory.history.note(&token, started) || self.expiry() != before;
    }

    async fn save(&self) {
        if self.loaded.is_ok()
            && let Err(error) = self.memory.save(&self.context.store, &self.name).await
        {
            tracing::warn!("consumer:{}: cannot store what it has seen: {error}", self.name);
        }
    }

    /// Looks for obstacles as soon as the token is due, so that they show before IMDS has a new one.
    async fn consider_restart(&mut self) {
        if let Some(obstacle) = self.config_obstacle().await {
            self.seen.obstacle = Some(obstacle);
            return;
        }
        let now = Uptime::now();
        let due = self.seen.expiry.filter(|expiry| expiry.due <= now && self.memory.attempt.is_none());
        let (Some(restart), Some(process), Some(expiry)) = (&self.config.restart, self.only_process(), due)
        else {
            self.seen.obstacle = None;
            return;
        };
        let has_later_token = self.login() == Login::Own || self.memory.history.outlives(expiry, now);
        // In the handover the agent has no token to look with, and that is no obstacle.
        if has_later_token || self.token.current().is_some() || now >= expiry.latest + HANDOVER {
            let obstacle = self.preflight(restart, process).await.err();
            self.is_ready = has_later_token && obstacle.is_none();
            self.seen.obstacle = obstacle.or(self.last_obstacle.clone());
        } else {
            self.seen.obstacle.take_if(|obstacle| obstacle.is_lasting);
        }
    }

    fn post(&self, reporter: &Reporter) {
        let expiry = self.seen.expiry.and_then(|expiry| expiry.earliest);
        reporter.gauge(Gauge::ConsumerTokenExpiry, expiry.map(|end| end.to_timestamp().as_second() as f64));
        reporter.post(judge(&self.config, &self.seen, Uptime::now()));
    }

    /// The time between looks, for `looks` of them in a token's life.
    fn interval(&self, looks: u32, longest: Duration) -> Duration {
        (self.memory.history.longest_life().unwrap_or_default() / looks).clamp(SECOND / 4, longest)
    }

    /// `began` is when the look did, so that no deadline is missed while it ran.
    fn schedule(&mut self, began: Uptime) {
        let now = Uptime::now();
        let awaiting = |since: Uptime| now + ((now - since) / 10).clamp(SECOND / 10, 5 * SECOND);
        let regular = match (&self.memory.attempt, self.only_process(), self.seen.expiry) {
            (Some(attempt), ..) => awaiting(attempt.began),
            (None, None, _) => awaiting(self.changed),
            (None, _, None) => now + MINUTE,
            // At random, or the hosts that wait for the lock would always come in the same order.
            _ if self.seen.obstacle.is_some() => {
                now + self.interval(20, MINUTE / 2).mul_f64(0.5 + fastrand::f64())
            }
            _ => self.next_scan,
        };
        let deadlines = self.seen.expiry.iter().flat_map(|expiry| {
            [expiry.due, expiry.earliest.unwrap_or_default(), expiry.latest, expiry.latest + HANDOVER]
        });
        self.next_look = deadlines.filter(|&point| point > began).fold(regular, Uptime::min);
    }
}

impl OldWatcher for ConsumerWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let began = Uptime::now();
        (self.name, self.is_ready) = (reporter.subject().name().into(), false);
        match self.look().await {
            Ok(()) => {
                // The guards may be slow to answer, and the token does not wait for them.
                self.post(reporter);
                self.consider_restart().await;
                self.post(reporter);
            }
            Err(error) => {
                self.seen = Seen::default();
                let hint = "Look for a stuck process in `journalctl -k`";
                reporter.post(Verdict::new(
                    Reason::CheckFailed,
                    format!("cannot list processes: {error}"),
                    hint,
                ));
            }
        }
        self.schedule(began);
    }

    async fn act(&mut self, reporter: &Reporter) {
        let began = Uptime::now();
        if std::mem::take(&mut self.is_unsaved) {
            self.save().await;
        }
        if self.seen.progress == Some(Progress::Done) {
            self.finish().await;
        } else if self.seen.progress == Some(Progress::NotTriggered) {
            self.abandon().await;
            self.next_look = began;
        } else if self.is_ready
            && let (Some(restart), Some(process), Some(expiry)) =
                (self.config.restart.clone(), self.only_process(), self.seen.expiry)
        {
            self.last_obstacle = self.restart(&restart, process, expiry).await.err();
            self.seen.obstacle.clone_from(&self.last_obstacle);
            if self.last_obstacle.is_some() {
                self.post(reporter);
            }
            self.schedule(began);
        }
    }

    async fn wait(&mut self) {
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
            () = tokio::time::sleep(self.next_look - Uptime::now()) => {}
            () = self.token.answered(), if follows_issuer => {}
            () = ended => {}
        }
    }
}
