//! `hostkeel run`

use std::path::Path;

use super::{Exit, Failure, Outcome};
use crate::daemon;
use crate::report::log;
use crate::watch::Config;

pub async fn run(path: &Path) -> Outcome {
    log::start_for_daemon();
    let outcome = async {
        let config = Config::load(path)?;
        daemon::require_tmpfs(&config).map_err(Failure::usage)?;
        daemon::run(path, config).await.map_err(Failure::failed)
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
