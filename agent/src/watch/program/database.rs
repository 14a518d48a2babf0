//! Checks the database of an etcd that does not start, with the verifier of snapshots.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, timeout};

use super::causes::{Cause, Origin};
use super::part::Exit;
use crate::duration::SECOND;
use crate::host::systemd::Ending;
use crate::host::unblock;
use crate::watch::backup::{snapshot, verify};

/// A check reads the whole file, and etcd may exit every few seconds.
const MIN_GAP: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Database {
    running: Option<LocalBoxFuture<'static, Option<String>>>,
    /// When the last check ended, and the damage that it found.
    checked: Option<(Instant, Option<String>)>,
}

impl Database {
    /// Gives `exit` the damage as its cause. A large file is not waited for: a later look gets the result.
    pub async fn explain(&mut self, exit: &mut Exit, data_dir: &Path) {
        let has_other_cause = exit.cause.as_ref().is_some_and(|cause| cause.origin != Origin::Database);
        // A kill from outside says nothing of the data.
        let has_failed = matches!(exit.ending, None | Some(Ending::Code(1..128 | 134..=135 | 139) | Ending::Signal(6 | 7 | 11)));
        if has_other_cause || !has_failed {
            return;
        }
        let path = data_dir.join("member/snap/db");
        if self.checked.as_ref().is_none_or(|(at, _)| at.elapsed() >= MIN_GAP) {
            let start = || Box::pin(damage_of(path.clone())) as LocalBoxFuture<_>;
            if let Ok(damage) = timeout(3 * SECOND, self.running.get_or_insert_with(start)).await {
                self.running = None;
                self.checked = Some((Instant::now(), damage));
            }
        }
        if let Some((_, Some(damage))) = &self.checked {
            exit.cause = Some(Cause {
                words: format!("its database {} is damaged: {damage}", path.display()),
                hint: "Replace this member, or restore a snapshot if it is the only one",
                origin: Origin::Database,
            });
        }
    }
}

async fn damage_of(path: PathBuf) -> Option<String> {
    let modified = async || {
        let path = path.clone();
        unblock(move || path.metadata().and_then(|file| file.modified()).ok()).await
    };
    let before = modified().await?;
    match verify::read_file(&path).await {
        // A file that etcd wrote meanwhile only seems damaged.
        Err(snapshot::Error::Corrupt(why)) if modified().await == Some(before) => Some(why),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::clock::Uptime;

    #[tokio::test]
    async fn damage_explains_a_failure_and_not_a_kill() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(dir.path().join("member/snap")).unwrap();
        std::fs::write(dir.path().join("member/snap/db"), [0; 16384]).unwrap();
        for (code, is_explained) in [(2, true), (137, false), (0, false)] {
            let (never, ending) = (Uptime::default(), Some(Ending::Code(code)));
            let mut exit = Exit { number: 0, started: never, ended: never, ending, cause: None };
            Database::default().explain(&mut exit, dir.path()).await;
            assert_eq!(exit.cause.is_some_and(|cause| cause.words.contains("db is damaged")), is_explained);
        }
    }
}
