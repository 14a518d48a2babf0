//! One restart: it tells the program to stop, and follows it until a new process serves.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

use super::guards::{self, Obstacle};
use super::target::Target;
use crate::act::hook;
use crate::duration::{SECOND, human};
use crate::host::clock::Uptime;
use crate::host::process::Process;
use crate::remote::Error;
use crate::remote::etcd::{Lease, Stop};
use crate::watch::consumer::config::{Method, Restart};
use crate::watch::etcd::config::Etcd;

/// Time for reading the pause from a slow disk, and for one write to etcd.
const CHECKS_HOLD_FOR: Duration = Duration::from_secs(5);

/// One restart. It is stored before it begins, so that a later agent can finish it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    old: Process,
    /// The etcd that `old` runs. It may go on serving for a while after `old` has ended.
    old_members: Vec<Process>,
    pub began: Uptime,
    /// When the signal was sent, or the command began or ended. Until then it equals `began`.
    #[serde(rename = "struck")]
    triggered: Uptime,
    timeout: Duration,
    lease: Option<Lease>,
    failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The restart was recorded, and the program has not been told to stop.
    NotTriggered,
    /// What has not happened yet.
    Waiting(String),
    /// The restart is still followed, since a new process may come late.
    Failed(String),
    Done,
}

impl Attempt {
    /// Takes the lock, if there is one. From here on, [`Self::unlock`] must be called.
    pub async fn prepare(restart: &Restart, target: &Target, timeout: Duration) -> Result<Self, Obstacle> {
        let (old, old_members, began) = (target.process, target.members.clone(), Uptime::now());
        let lease = match &restart.etcd_lock {
            Some(etcd) => Some(lock(etcd, old, 3 * timeout + command_time(&restart.method)).await?),
            None => None,
        };
        Ok(Self { old, old_members, began, triggered: began, timeout, lease, failure: None })
    }

    /// When the restart's time is up, if the program is told to stop now.
    pub fn deadline(&self, method: &Method) -> Uptime {
        Uptime::now() + self.timeout + command_time(method)
    }

    /// Holds the other hosts back until `member` has restarted, however long that takes.
    pub async fn record_stop(&self, restart: &Restart, member: u64) -> Result<(), Obstacle> {
        let Some((etcd, lease)) = restart.etcd_lock.as_ref().zip(self.lease) else { return Ok(()) };
        // etcd rounds the boot time down to a second, so it reports its start up to that much too early.
        let before_now = Uptime(Uptime::now().0.saturating_sub(SECOND));
        let since = self.old_members.iter().map(|member| member.started).fold(before_now, Uptime::max);
        let until = self.deadline(&restart.method).to_timestamp();
        let stop = Stop { member, host: crate::host::name(), since: since.to_timestamp(), until };
        let is_held = async { etcd.client().await?.record_stop(lease, &stop).await };
        if !is_held.await.map_err(guards::lock_unknown)? {
            let cause = "the etcd lock ended during the checks";
            return Err(Obstacle::new(cause, "Find what is slow, or raise restart_timeout"));
        }
        Ok(())
    }

    /// The last step before [`Self::trigger`]. `checked` is when the guards gave their answer.
    pub fn confirm(&self, checked: Uptime) -> Result<(), Obstacle> {
        if Uptime::now() - checked > CHECKS_HOLD_FOR {
            return Err(Obstacle::new(
                "the agent stalled after its checks",
                "Look for a hung disk or a suspend",
            ));
        }
        if !self.old.is_running() {
            return Err(Obstacle::new("the process has just ended", ""));
        }
        Ok(())
    }

    /// This attempt as it is once the program has been told to stop.
    pub fn as_triggered(&self) -> Self {
        Self { triggered: Uptime::now(), ..self.clone() }
    }

    /// Sends the signal, or runs the command.
    pub async fn trigger(&mut self, method: &Method) {
        let pid = self.old.pid;
        let outcome = match method {
            Method::Signal(signal) => {
                self.old.signal(*signal as i32).map_err(|error| format!("cannot send it {signal}: {error}"))
            }
            Method::Command(command) => {
                hook::run(command, &[("HOSTKEEL_PID", pid.to_string())], hook::AtExit::Leave)
                    .await
                    .map_err(|error| error.to_string())
            }
        };
        self.triggered = Uptime::now();
        self.failure = outcome.err();
    }

    /// How far it has come, given the processes that match now.
    pub async fn progress(&self, found: &[Process], etcd: Option<&Etcd>) -> Progress {
        if self.triggered == self.began && self.old.is_running() {
            return Progress::NotTriggered;
        }
        let Err(missing) = self.check_new_process(found, etcd).await else { return Progress::Done };
        match &self.failure {
            Some(failure) => Progress::Failed(failure.clone()),
            None if Uptime::now() < self.triggered + self.timeout => {
                Progress::Waiting(format!("{missing:#}"))
            }
            None => Progress::Failed(format!("after {}, {missing:#}", human(self.timeout))),
        }
    }

    async fn check_new_process(&self, found: &[Process], etcd: Option<&Etcd>) -> anyhow::Result<()> {
        ensure!(!self.old.is_running(), "process {} has not ended", self.old.pid);
        ensure!(found.iter().any(|process| process.started >= self.began), "no new process has come up");
        if let Some(member) = self.old_members.iter().find(|member| member.is_running()) {
            bail!("the old etcd (process {}) has not ended", member.pid);
        }
        let Some(etcd) = etcd else { return Ok(()) };
        let read = async { etcd.client().await?.get("health").await };
        read.await.map(drop).context("the etcd member serves no read")
    }

    pub async fn unlock(&self, etcd: Option<&Etcd>) -> Result<(), Error> {
        match etcd.zip(self.lease) {
            Some((etcd, lease)) => etcd.client().await?.unlock(lease).await,
            None => Ok(()),
        }
    }
}

fn command_time(method: &Method) -> Duration {
    match method {
        Method::Signal(_) => Duration::ZERO,
        Method::Command(command) => command.timeout,
    }
}

/// No keep-alive: it would go through the very member that is down, from an agent that may be killed.
async fn lock(etcd: &Etcd, process: Process, term: Duration) -> Result<Lease, Obstacle> {
    let holder = format!("{}, for process {}", crate::host::name(), process.pid);
    let lease = async { etcd.client().await?.lock(&holder, term).await };
    lease.await.map_err(guards::lock_unknown)?.ok_or_else(|| guards::lock_held("another host"))
}
