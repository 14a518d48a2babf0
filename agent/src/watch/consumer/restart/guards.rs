//! What must hold before a restart. Each check only reads, and fails when in doubt.

use std::fmt::Display;

use crate::act::{pause, restarts};
use crate::host::process::Process;
use crate::host::store::Store;
use crate::remote::{Error, tls};
use crate::watch::consumer::config::Restart;
use crate::watch::etcd::gate::MIN_VOTERS;

/// Why there is no restart now.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: String,
    pub hint: String,
    /// Whether only a change of the config can remove it.
    pub is_lasting: bool,
}

impl Obstacle {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into(), is_lasting: false }
    }

    pub fn lasting(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { is_lasting: true, ..Self::new(cause, hint) }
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

/// Whether another section is restarting the same process.
pub async fn check_not_taken(store: &Store, consumer: &str, process: Process) -> Result<(), Obstacle> {
    let other = restarts::by_another(store, consumer, process).await.map_err(record_unreadable)?;
    other.map_or(Ok(()), |other| Err(taken_by(&other.consumer)))
}

pub fn check_voters(restart: &Restart, voters: usize) -> Result<(), Obstacle> {
    if voters >= MIN_VOTERS || restart.allow_downtime {
        return Ok(());
    }
    Err(Obstacle::lasting(
        format!(
            "etcd has fewer than three voters ({voters}) and would lose its quorum, and allow_downtime is not set"
        ),
        "Set allow_downtime = true to accept an outage of the API server at each restart, which lasts until \
         the program can start again",
    ))
}

/// The member on this host, which etcd can do without.
pub struct LocalMember {
    pub id: u64,
    /// Whether an earlier try may have told it to stop.
    pub was_told_to_stop: bool,
}

pub async fn check_quorum(restart: &Restart) -> Result<Option<LocalMember>, Obstacle> {
    let Some(config) = &restart.etcd_lock else { return Ok(None) };
    let local = config.client().await.map_err(lock_unknown)?;
    let tls = tls::client_config(&config.tls).await.map_err(lock_unknown)?;
    let cluster = local.check_all_members(&config.peers, &tls).await.map_err(|cause| {
        let hint = "Bring that member back; if it is up, list every member's address in `peers`";
        Obstacle::new(format!("{cause:#}"), hint)
    })?;
    check_voters(restart, cluster.voters)?;
    let stop = local.last_stop().await.map_err(lock_unknown)?;
    if let Some(stop) = &stop
        && let Err(why) = cluster.check_stop_is_over(stop).await
    {
        return Err(Obstacle::new(
            why.to_string(),
            "Restart that member; if you know that it will not stop, run `etcdctl del --prefix /hostkeel/restart-lock`",
        ));
    }
    let id = cluster.local_member;
    Ok(Some(LocalMember { id, was_told_to_stop: stop.is_some_and(|stop| stop.member == id) }))
}

/// Saves etcd a write, and names the holder. Only taking the lock decides.
pub async fn check_lock_is_free(restart: &Restart) -> Result<(), Obstacle> {
    let Some(config) = &restart.etcd_lock else { return Ok(()) };
    let holder = async { config.client().await?.lock_holder().await };
    holder.await.map_err(lock_unknown)?.map_or(Ok(()), |holder| Err(lock_held(&holder)))
}

pub fn record_unreadable(error: impl Display) -> Obstacle {
    Obstacle::new(
        format!("cannot tell whether a restart is under way: {error}"),
        "Check the disk under state_dir, and delete that file if it is damaged",
    )
}

pub(super) fn taken_by(consumer: &str) -> Obstacle {
    Obstacle::new(
        format!("consumer:{consumer} has told the same process to stop"),
        "Keep one section for each program; if the process does not stop, restart it by hand",
    )
}

pub(super) fn lock_held(holder: &str) -> Obstacle {
    Obstacle::new(
        format!("the etcd lock is held by {holder}"),
        "Wait: the lock ends with that restart or maintenance, or else with its lease",
    )
}

pub(super) fn lock_unknown(error: Error) -> Obstacle {
    Obstacle::new(format!("cannot take the etcd lock: {error}"), "See `hostkeel status etcd`")
}
