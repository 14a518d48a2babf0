//! `hostkeel run`

use std::path::Path;

use super::{Exit, Failure, Outcome};
use crate::config::Fragments;
use crate::daemon;
use crate::node::Follower;
use crate::report::log;

pub async fn run(path: &Path) -> Outcome {
    log::start_for_daemon();
    let outcome = async {
        let mut node = Follower::new(Fragments::load(path)?)?;
        node.look(daemon::NODE_LIMIT).await;
        let first = node.checked()?;
        daemon::require_tmpfs(&first.config).map_err(Failure::usage)?;
        daemon::run(path, node, first).await.map_err(Failure::failed)
    };
    // Through the log, so that `journalctl -p warning` shows why the agent does not run.
    Ok(outcome.await.map_or_else(
        |failure| {
            tracing::error!("{}", failure.message);
            failure.exit
        },
        |()| Exit::Healthy,
    ))
}
