//! One restart: it tells the program to stop, and follows it until a new process serves.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

use super::guards::{self, Obstacle};
use crate::act::hook;
use crate::duration::human;
use crate::host::clock::Uptime;
use crate::host::process::Process;
use crate::remote::Error;
use crate::remote::etcd::{Client, Lease};
use crate::watch::consumer::config::{Method, Restart};
use crate::watch::etcd::config::Etcd;

/// Room for reading the pause and recording the restart, on a slow disk.
const CHECKS_HOLD_FOR: Duration = Duration::from_secs(5);

/// One restart. It is stored before it begins, so that a later agent finishes it and never repeats it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    old: Process,
    /// The etcd that `old` runs. It may go on serving for a while after `old` has ended.
    old_members: Vec<Process>,
    pub began: Uptime,
    /// When the signal was sent, or the command ended.
    #[serde(rename = "struck")]
    triggered: Uptime,
    timeout: Duration,
    lease: Option<Lease>,
    failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// What has not happened yet.
    Waiting(String),
    /// The restart is still followed, since a new process may come late.
    Failed(String),
    Done,
}

impl Attempt {
    /// Takes the lock, if there is one. From here on, [`Self::release`] must be called.
    pub async fn prepare(restart: &Restart, old: Process, timeout: Duration) -> Result<Self, Obstacle> {
        let (old_members, began) = (guards::members_run_by(old).await?, Uptime::now());
        let lease = match &restart.etcd_lock {
            Some(etcd) => Some(lock(etcd, old, lease_term(&restart.method, timeout)).await?),
            None => None,
        };
        Ok(Self { old, old_members, began, triggered: began, timeout, lease, failure: None })
    }

    /// The last step before [`Self::trigger`]. `checked` is when the guards gave their answer.
    pub fn confirm(&self, checked: Uptime) -> Result<(), Obstacle> {
        let now = Uptime::now();
        if self.lease.is_some() && now - self.began > self.timeout {
            let cause = format!("the checks used up over {} of the lock's lease", human(self.timeout));
            return Err(Obstacle::new(cause, "Find what is slow, or raise restart_timeout"));
        }
        if now - checked > CHECKS_HOLD_FOR {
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

    /// Sends the signal, or runs the command.
    pub async fn trigger(&mut self, method: &Method) {
        let pid = self.old.pid;
        let outcome = match method {
            Method::Signal(signal) => {
                self.old.signal(*signal as i32).map_err(|error| format!("cannot send it {signal}: {error}"))
            }
            Method::Command(command) => {
                hook::run(command, &[("HOSTKEEL_PID", pid.to_string())], hook::AtExit::Leave).await
            }
        };
        (self.triggered, self.failure) = (Uptime::now(), outcome.err());
    }

    /// How far it has come, given the processes that match now.
    pub async fn progress(&self, found: &[Process], etcd: Option<&Etcd>) -> Progress {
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
        let read = async { Client::local(etcd).await?.get("health").await };
        read.await.map(drop).context("the etcd member serves no read")
    }

    pub async fn release(&self, etcd: Option<&Etcd>) -> Result<(), Error> {
        match etcd.zip(self.lease) {
            Some((etcd, lease)) => Client::local(etcd).await?.unlock(lease).await,
            None => Ok(()),
        }
    }
}

/// No keep-alive: it would go through the very member that is down, from an agent that may be killed.
fn lease_term(method: &Method, timeout: Duration) -> Duration {
    match method {
        Method::Signal(_) => 3 * timeout,
        Method::Command(command) => 3 * timeout + command.timeout,
    }
}

async fn lock(etcd: &Etcd, process: Process, term: Duration) -> Result<Lease, Obstacle> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let holder = format!("{}, for process {}", host.display(), process.pid);
    let lease = async { Client::local(etcd).await?.lock(&holder, term).await };
    lease.await.map_err(guards::lock_unknown)?.ok_or_else(|| guards::lock_held("another host"))
}
