//! Keeps the board's history in runtime_dir, so that a restart of the agent does not reset it.

use tokio::time::sleep;

use super::Runner;
use crate::config::Subject;
use crate::duration::SECOND;
use crate::health::History;
use crate::watch::Config;

const NAME: &str = "history";

pub(super) fn restore(runner: &Runner, config: &Config) {
    let mut history: History = runner.context.store.load_for_boot(NAME).unwrap_or_default();
    history.retain(|subject, _| {
        let owner =
            if subject.is_reported_by(&Subject::host_mounts()) { &Subject::host_mounts() } else { subject };
        *subject == Subject::agent() || config.sections.contains_key(owner)
    });
    runner.board.history.replace(history);
}

pub(super) fn save(runner: &Runner) {
    runner.context.store.save_for_boot(NAME, &*runner.board.history.borrow());
}

/// Never returns.
pub(super) async fn keep(runner: &Runner) {
    let mut changes = runner.board.subscribe();
    while changes.changed().await.is_ok() {
        save(runner);
        sleep(SECOND / 10).await;
    }
}
