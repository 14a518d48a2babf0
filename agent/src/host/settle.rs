//! Reads files that another program may be rewriting in place, as `kubeadm certs renew` does.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::{Instant, sleep};

use super::unblock;

/// A file that changed this recently may be half written, even if it parses.
const QUIET_TIME: Duration = Duration::from_millis(100);

/// An error is believed once the files have stayed the same for this long. A key and its certificate
/// are written one after the other, with a sync between them.
const SETTLE_TIME: Duration = Duration::from_millis(1500);

/// Files that never stop changing are taken as they are.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Runs `read` on another thread, and again for as long as `files` are still being written.
pub async fn read<T: Send + 'static, E: Send + 'static>(
    files: Vec<PathBuf>,
    read: impl Fn() -> Result<T, E> + Send + Sync + 'static,
) -> Result<T, E> {
    let attempt = Arc::new(move || {
        let result = read();
        let is_settled = are_settled(&files, result.is_ok());
        (result, is_settled)
    });
    let deadline = Instant::now() + MAX_WAIT;
    loop {
        let attempt = attempt.clone();
        let (result, is_settled) = unblock(move || attempt()).await;
        if is_settled || Instant::now() >= deadline {
            return result;
        }
        sleep(QUIET_TIME).await;
    }
}

/// Whether what was just read from `files` can be believed. It blocks.
pub fn are_settled(files: &[PathBuf], were_usable: bool) -> bool {
    let needed = if were_usable { QUIET_TIME } else { SETTLE_TIME };
    // A file that was just deleted, to be written again, shows as a change of its directory.
    let changed = |file: &PathBuf| change_time(file).or_else(|| change_time(file.parent()?));
    files.iter().filter_map(|file| changed(file)?.elapsed().ok()).all(|age| age >= needed)
}

/// The ctime, which no writer can set back. It blocks.
pub fn change_time(file: &Path) -> Option<SystemTime> {
    let file = file.metadata().ok()?;
    Some(UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_file_that_is_empty_for_a_moment_is_read_once_it_is_written() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(&path, "").unwrap();
        // The first read finds the file empty, and the writer finishes just after it.
        let read_and_finish = {
            let path = path.clone();
            move || match fs::read_to_string(&path).unwrap() {
                text if text.is_empty() => Err(fs::write(&path, "whole").is_ok()),
                text => Ok(text),
            }
        };
        assert_eq!(read(vec![path.clone()], read_and_finish).await.unwrap(), "whole");
        assert_eq!(read(vec![path], || Err::<(), _>("broken")).await, Err("broken"));
    }
}
