//! The steps of a restart, in their order.

mod attempt;
mod guards;
mod kops_store;
mod startup;
mod target;

use std::time::Duration;

pub use attempt::{Attempt, Progress};
use guards::LocalMember;
pub use guards::{Obstacle, record_unreadable};
use target::Target;

use super::ConsumerWatcher;
use super::history::Expiry;
use crate::act::restarts;
use crate::duration::{MINUTE, SECOND};
use crate::host::clock::Uptime;
use crate::host::process::{self, Process};
use crate::remote::Error;
use crate::watch::consumer::config::Restart;

/// kubelet's longest wait before it starts a container again.
const MAX_TIMEOUT: Duration = MINUTE.saturating_mul(5);

impl ConsumerWatcher {
    /// Whether the config allows a restart of this process at all. It changes nothing.
    pub(super) async fn check_config(&mut self, restart: &Restart, process: Process) -> Result<(), Obstacle> {
        Target::of(process).await?.check_config(restart).await?;
        let Some(etcd) = restart.etcd_lock.as_ref().filter(|_| !restart.allow_downtime) else {
            return Ok(());
        };
        let voters = async { etcd.client().await?.count_voters().await };
        self.voters = voters.await.ok().or(self.voters);
        self.voters.map_or(Ok(()), |voters| guards::check_voters(restart, voters))
    }

    /// What else stands in the way of a restart now. It changes nothing.
    pub(super) async fn preflight(&self, restart: &Restart, process: Process) -> Result<(), Obstacle> {
        self.loaded.clone()?;
        guards::check_pause(&self.context.store).await?;
        guards::check_not_taken(&self.context.store, &self.name, process).await?;
        guards::check_lock_is_free(restart).await?;
        startup::check(&self.config, restart, process, &self.context).await?;
        self.check_cluster(restart, process).await.map(drop)
    }

    /// The members come last, since their answer goes stale soonest.
    async fn check_cluster(
        &self,
        restart: &Restart,
        process: Process,
    ) -> Result<Option<LocalMember>, Obstacle> {
        if let Some(backup) = &restart.kops_backup {
            kops_store::check(backup, self.backup_token.as_ref(), process).await?;
        }
        guards::check_quorum(restart).await
    }

    pub(super) async fn restart(
        &mut self,
        restart: &Restart,
        old: Process,
        expiry: Expiry,
    ) -> Result<(), Obstacle> {
        self.check_issuer(expiry).await?;
        let target = Target::of(old).await?;
        target.check_config(restart).await?;
        let mut attempt = Attempt::prepare(restart, &target, self.timeout(restart)).await?;
        self.state.attempt = Some(attempt.clone());
        if let Err(obstacle) = self.check_under_lock(restart, &target, &attempt).await {
            self.abandon().await;
            return Err(obstacle);
        }
        tracing::info!("consumer:{}: restarting process {} for a new token", self.name, old.pid);
        // A command can outlive the agent, so it is recorded as soon as it has begun.
        self.state.attempt = Some(attempt.as_triggered());
        let record = async {
            tokio::task::yield_now().await;
            self.save().await;
        };
        tokio::join!(biased; attempt.trigger(&restart.method), record);
        self.state.attempt = Some(attempt);
        self.save().await;
        Ok(())
    }

    /// A program that cannot log in may not start at all, which is worse than one with a dead token.
    async fn check_issuer(&mut self, expiry: Expiry) -> Result<(), Obstacle> {
        let hint = format!("See `hostkeel status token:{}`", self.config.token);
        if let Err(why) = self.token.refresh().await {
            return Err(Obstacle::new(format!("a new process could not log in: {why}"), hint));
        }
        self.note_token();
        if !self.state.history.outlives(expiry, Uptime::now()) {
            return Err(Obstacle::new("the issuer gives no token that expires later", hint));
        }
        Ok(())
    }

    /// Only what is seen while the lock is held counts: another host may have just restarted its member.
    async fn check_under_lock(
        &mut self,
        restart: &Restart,
        target: &Target,
        attempt: &Attempt,
    ) -> Result<(), Obstacle> {
        let old = target.process;
        if !process::find(self.config.process.expose()).await.is_ok_and(|found| found == [old]) {
            self.next_scan = Uptime::default();
            return Err(Obstacle::new("it may no longer be the only process that matches", ""));
        }
        self.record(restart, target, attempt).await?;
        let member = self.check_cluster(restart, old).await?;
        let checked = Uptime::now();
        guards::check_pause(&self.context.store).await?;
        let Some(member) = member else { return attempt.confirm(checked) };
        let outcome = attempt.record_stop(restart, member.id).await.and_then(|()| attempt.confirm(checked));
        if outcome.is_err()
            && !member.was_told_to_stop
            && let Err(error) = self.clear_stop(Duration::ZERO).await
        {
            tracing::warn!(
                "consumer:{}: other hosts may wait until this one has restarted: {error}",
                self.name
            );
        }
        outcome
    }

    async fn record(&self, restart: &Restart, target: &Target, attempt: &Attempt) -> Result<(), Obstacle> {
        let store = &self.context.store;
        let entry = restarts::Entry {
            consumer: self.name.clone(),
            process: target.process,
            etcd_ports: target.etcd_ports(),
            until: attempt.deadline(&restart.method),
        };
        let saved = async {
            self.stored.save_now(self.state.clone()).await?;
            restarts::begin(store, entry).await
        };
        let other = saved.await.map_err(|error| {
            Obstacle::new(
                format!("the restart cannot be recorded: {error}"),
                "Check state_dir and runtime_dir",
            )
        })?;
        other.map_or(Ok(()), |other| Err(guards::taken_by(&other)))
    }

    /// Gives up a restart whose program was not told to stop. The next try runs every check again.
    pub(super) async fn abandon(&mut self) {
        if let Some(attempt) = &self.state.attempt
            && let Err(error) = attempt.unlock(self.etcd_lock()).await
        {
            tracing::warn!("consumer:{}: the etcd lock stays until its lease ends: {error}", self.name);
        }
        self.forget_attempt().await;
    }

    /// Ends a restart whose new process serves.
    pub(super) async fn finish(&mut self) {
        let Some(attempt) = &self.state.attempt else { return };
        let release = async {
            self.clear_stop(restarts::RECONNECT_TIME).await?;
            attempt.unlock(self.etcd_lock()).await
        };
        if let Err(error) = release.await {
            return tracing::debug!("consumer:{}: cannot release the etcd lock yet: {error}", self.name);
        }
        tracing::info!("consumer:{}: the new process is up", self.name);
        self.forget_attempt().await;
    }

    async fn clear_stop(&self, delay: Duration) -> Result<(), Error> {
        let Some(etcd) = self.etcd_lock() else { return Ok(()) };
        etcd.client().await?.clear_own_stop(delay).await
    }

    async fn forget_attempt(&mut self) {
        if let Err(error) = restarts::end(&self.context.store, &self.name).await {
            tracing::warn!("consumer:{}: cannot record the end of its restart: {error}", self.name);
        }
        self.state.attempt = None;
        self.save().await;
    }

    /// For real tokens this is always the longest. It shrinks only with tokens of seconds or minutes.
    fn timeout(&self, restart: &Restart) -> Duration {
        let (life, shortest) = match restart.etcd_lock {
            Some(_) => (self.state.history.lifetime(), 30 * SECOND),
            None => (self.state.history.longest_life(), 10 * SECOND),
        };
        restart.timeout.unwrap_or(life.unwrap_or(MAX_TIMEOUT).clamp(shortest, MAX_TIMEOUT))
    }
}
