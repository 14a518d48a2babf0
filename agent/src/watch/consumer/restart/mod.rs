//! The steps of a restart, in their order.

mod attempt;
mod guards;
mod kops_store;

use std::time::Duration;

pub use attempt::{Attempt, Progress};
pub use guards::Obstacle;

use super::ConsumerWatcher;
use super::history::Expiry;
use crate::duration::{MINUTE, SECOND};
use crate::host::clock::Uptime;
use crate::host::process::{self, Process};
use crate::watch::consumer::config::Restart;

/// kubelet's longest wait before it starts a container again.
const MAX_TIMEOUT: Duration = MINUTE.saturating_mul(5);

impl ConsumerWatcher {
    /// What stands in the way of a restart now. It changes nothing.
    pub(super) async fn preflight(&self, restart: &Restart, process: Process) -> Result<(), Obstacle> {
        self.loaded.clone()?;
        guards::check_pause(&self.context.store).await?;
        self.check_cluster(restart, process).await?;
        guards::check_lock_is_free(restart).await
    }

    /// The members come last, since their answer goes stale soonest.
    async fn check_cluster(&self, restart: &Restart, process: Process) -> Result<(), Obstacle> {
        if let Some(backup) = &restart.kops_backup {
            kops_store::check_queue_is_empty(backup, self.backup_token.as_ref()).await?;
        }
        guards::check_quorum(restart, process).await
    }

    pub(super) async fn restart(
        &mut self,
        restart: &Restart,
        old: Process,
        expiry: Expiry,
    ) -> Result<(), Obstacle> {
        self.check_issuer(expiry).await?;
        let mut attempt = Attempt::prepare(restart, old, self.timeout(restart)).await?;
        let outcome = self.restart_under_lock(restart, old, &mut attempt).await;
        if outcome.is_ok() {
            self.memory.attempt = Some(attempt);
            self.save().await;
            return outcome;
        }
        if self.memory.attempt.take().is_some() {
            self.save().await;
        }
        if let Err(error) = attempt.release(restart.etcd_lock.as_ref()).await {
            tracing::warn!("consumer:{}: the etcd lock stays until its lease ends: {error}", self.name);
        }
        outcome
    }

    /// A program that cannot log in may not start at all, which is worse than one with a dead token.
    async fn check_issuer(&mut self, expiry: Expiry) -> Result<(), Obstacle> {
        let hint = format!("See `hostkeel status token:{}`", self.config.token);
        if let Err(why) = self.token.refresh().await {
            return Err(Obstacle::new(format!("a new process could not log in: {why}"), hint));
        }
        self.note_token();
        if !self.memory.history.outlives(expiry, Uptime::now()) {
            return Err(Obstacle::new("the issuer gives no token that expires later", hint));
        }
        Ok(())
    }

    /// Only what is seen while the lock is held counts: another host may have just restarted its member.
    async fn restart_under_lock(
        &mut self,
        restart: &Restart,
        old: Process,
        attempt: &mut Attempt,
    ) -> Result<(), Obstacle> {
        if !process::find(&self.config.process).await.is_ok_and(|found| found == [old]) {
            self.next_scan = Uptime::default();
            return Err(Obstacle::new("it may no longer be the only process that matches", ""));
        }
        self.check_cluster(restart, old).await?;
        let checked = Uptime::now();
        guards::check_pause(&self.context.store).await?;
        self.memory.attempt = Some(attempt.clone());
        self.memory.save(&self.context.store, &self.name).await.map_err(|error| {
            Obstacle::new(
                format!("the restart cannot be recorded: {error}"),
                "Check state_dir and runtime_dir",
            )
        })?;
        attempt.confirm(checked)?;
        tracing::info!("consumer:{}: restarting process {} for a new token", self.name, old.pid);
        attempt.trigger(&restart.method).await;
        Ok(())
    }

    /// Ends a restart whose new process serves.
    pub(super) async fn finish(&mut self) {
        let Some(attempt) = &self.memory.attempt else { return };
        if let Err(error) = attempt.release(self.etcd_lock()).await {
            return tracing::debug!("consumer:{}: cannot release the etcd lock yet: {error}", self.name);
        }
        tracing::info!("consumer:{}: the new process is up", self.name);
        self.memory.attempt = None;
        self.save().await;
    }

    /// For real tokens this is always the longest. It shrinks only with tokens of seconds or minutes.
    fn timeout(&self, restart: &Restart) -> Duration {
        let (life, shortest) = match restart.etcd_lock {
            Some(_) => (self.memory.history.lifetime(), 30 * SECOND),
            None => (self.memory.history.longest_life(), 10 * SECOND),
        };
        restart.timeout.unwrap_or(life.unwrap_or(MAX_TIMEOUT).clamp(shortest, MAX_TIMEOUT))
    }
}
