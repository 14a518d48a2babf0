//! Keeps the board's history in runtime_dir, so that a restart of the agent does not reset it.

use std::path::{Path, PathBuf};

use tokio::time::sleep;

use crate::config::Subject;
use crate::duration::SECOND;
use crate::health::{Board, History};
use crate::host::store;
use crate::input;
use crate::watch::Config;

fn path(runtime_dir: &Path) -> PathBuf {
    store::private_dir(runtime_dir).join("history.json")
}

/// With `allow_disk`, the file may outlive a reboot, and must then be ignored.
fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Without a readable file, every subject starts anew.
pub(super) fn restore(board: &Board, config: &Config) {
    let path = path(&config.runtime_dir);
    if let Ok(bytes) = input::read(&path, input::FILE_LIMIT)
        && let Ok((boot, mut history)) = store::decode::<(String, History)>(&path, &bytes)
        && boot == boot_id()
    {
        let owners: Vec<_> = config.sections.keys().cloned().chain([Subject::agent()]).collect();
        history.retain(|subject, _| owners.iter().any(|owner| subject.is_reported_by(owner)));
        board.history.replace(history);
    }
}

pub(super) fn save(board: &Board, runtime_dir: &Path) {
    let bytes = store::encode(&(boot_id(), &*board.history.borrow()));
    if let Err(error) = bytes.and_then(|bytes| store::write_private(&path(runtime_dir), &bytes)) {
        tracing::debug!("cannot save the history of the conditions: {error}");
    }
}

/// Never returns.
pub(super) async fn keep(board: &Board, runtime_dir: &Path) {
    let mut changes = board.subscribe();
    while changes.changed().await.is_ok() {
        save(board, runtime_dir);
        sleep(SECOND / 10).await;
    }
}
