//! What must hold before a restart. Each check only reads, and fails when in doubt.

use crate::act::pause;
use crate::host::process::Process;
use crate::host::store::Store;
use crate::remote::Error;
use crate::remote::etcd::{self, Client};
use crate::watch::consumer::config::Restart;

/// With fewer, there is no quorum while one is down.
const MIN_VOTERS: usize = 3;

/// Why there is no restart now.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: String,
    pub hint: String,
}

impl Obstacle {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }
}

pub async fn check_pause(store: &Store) -> Result<(), Obstacle> {
    match pause::current(store).await {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err(Obstacle::new("the agent is paused", "Run `hostkeel resume`")),
        Err(error) => Err(Obstacle::new(
            format!("cannot tell whether the agent is paused: {error}"),
            "Check the disk under state_dir, then run `hostkeel resume`",
        )),
    }
}

/// Whether etcd can do without the member on this host.
pub async fn check_quorum(restart: &Restart, process: Process) -> Result<(), Obstacle> {
    let Some(config) = &restart.etcd_lock else {
        if restart.allow_downtime || members_run_by(process).await?.is_empty() {
            return Ok(());
        }
        let cause = "it runs an etcd member, and nothing keeps the other hosts from restarting theirs";
        return Err(Obstacle::new(cause, "Set etcd_lock"));
    };
    let local = Client::local(config).await.map_err(lock_unknown)?;
    let voters = etcd::count_healthy_voters(&local, config).await.map_err(|cause| {
        Obstacle::new(
            format!("{cause:#}"),
            "Bring that member back; if it is up, list every member's address in `peers`",
        )
    })?;
    if voters < MIN_VOTERS && !restart.allow_downtime {
        return Err(Obstacle::new(
            format!("etcd has fewer than three voters ({voters}), so it would lose its quorum"),
            "Set allow_downtime = true to accept a short outage of the API server",
        ));
    }
    Ok(())
}

/// Saves etcd a write, and names the holder. Only taking the lock decides.
pub async fn check_lock_is_free(restart: &Restart) -> Result<(), Obstacle> {
    let Some(config) = &restart.etcd_lock else { return Ok(()) };
    let holder = async { Client::local(config).await?.lock_holder().await };
    holder.await.map_err(lock_unknown)?.map_or(Ok(()), |holder| Err(lock_held(&holder)))
}

pub(super) async fn members_run_by(process: Process) -> Result<Vec<Process>, Obstacle> {
    let members = process.family_named("etcd").await;
    members.map_err(|error| Obstacle::new(error.to_string(), "Look for a stuck process in `journalctl -k`"))
}

pub(super) fn lock_held(holder: &str) -> Obstacle {
    Obstacle::new(
        format!("the etcd lock is held by {holder}"),
        "Wait: the lock ends with that restart, or else with its lease",
    )
}

pub(super) fn lock_unknown(error: Error) -> Obstacle {
    Obstacle::new(format!("cannot take the etcd lock: {error}"), "See `hostkeel status etcd`")
}
