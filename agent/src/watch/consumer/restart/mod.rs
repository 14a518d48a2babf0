//! Restarts a program once, and follows it until its successor serves.
//!
//! Two things keep two etcd members from being down together. The lock covers the time in which a
//! member that was told to stop still looks healthy. From then on, that member itself is the
//! obstacle, to every host and for as long as it takes.

mod guards;

use std::time::Duration;

pub use guards::{Obstacle, check_lock_is_free, check_pause, check_quorum};
use serde::{Deserialize, Serialize};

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
    struck: Uptime,
    timeout: Duration,
    lease: Option<Lease>,
    failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// What has not happened yet.
    Waiting(String),
    /// Still followed, since the successor may yet come.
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
        Ok(Self { old, old_members, began, struck: began, timeout, lease, failure: None })
    }

    /// The last step before [`Self::strike`]. `checked` is when the guards gave their answer.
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

    /// Tells the program to go.
    pub async fn strike(&mut self, method: &Method) {
        let pid = self.old.pid;
        let outcome = match method {
            Method::Signal(signal) => {
                self.old.signal(*signal).map_err(|error| format!("cannot send it {signal}: {error}"))
            }
            Method::Command(command) => {
                hook::run(command, &[("HOSTKEEL_PID", pid.to_string())], hook::AtExit::Leave).await
            }
        };
        (self.struck, self.failure) = (Uptime::now(), outcome.err());
    }

    /// How far it has come, given the processes that match now.
    pub async fn progress(&self, found: &[Process], etcd: Option<&Etcd>) -> Progress {
        let Err(missing) = self.check_successor(found, etcd).await else { return Progress::Done };
        match &self.failure {
            Some(failure) => Progress::Failed(failure.clone()),
            None if Uptime::now() < self.struck + self.timeout => Progress::Waiting(missing),
            None => Progress::Failed(format!("after {}, {missing}", human(self.timeout))),
        }
    }

    async fn check_successor(&self, found: &[Process], etcd: Option<&Etcd>) -> Result<(), String> {
        if self.old.is_running() {
            return Err(format!("process {} has not ended", self.old.pid));
        }
        if !found.iter().any(|process| process.started >= self.began) {
            return Err("no new process has come up".into());
        }
        if let Some(member) = self.old_members.iter().find(|member| member.is_running()) {
            return Err(format!("the old etcd (process {}) has not ended", member.pid));
        }
        let Some(etcd) = etcd else { return Ok(()) };
        let read = async { Client::local(etcd).await?.get("health").await };
        read.await.map(drop).map_err(|error| format!("the etcd member serves no read: {error}"))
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
