//! Runs blocking calls on other threads, so that a slow disk cannot hold up a token.
//!
//! Jobs wait in a queue, and not on a thread each. A job that is slow gives up its place, and later jobs with the
//! same key or on the same disk wait for it. So threads grow only with the number of things that hang.

mod periodic;
mod threads;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

pub use periodic::PeriodicJob;
pub(super) use threads::on_a_thread;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use super::disk::feed;
use super::disk::mountinfo::Table;

const THREADS_PER_QUEUE: usize = 2;

/// After this long, a job counts as slow.
const SLOW: Duration = Duration::from_millis(250);

thread_local! {
    /// The watchers have a queue of their own, so that hundreds of them cannot delay a token.
    static QUEUES: [Arc<Semaphore>; 2] = [(); 2].map(|()| Arc::new(Semaphore::new(THREADS_PER_QUEUE)));

    /// It outlives the watchers, so that a reload starts no second job beside one that is stuck.
    static RUNNING: RefCell<Vec<Running>> = RefCell::default();
}

#[derive(Clone, Copy, Default)]
enum Queue {
    #[default]
    General,
    Watchers,
}

#[derive(Default)]
struct Job {
    queue: Queue,
    key: Option<String>,
    /// The file that it works on.
    path: Option<PathBuf>,
}

struct Running {
    key: Option<String>,
    started: Instant,
    /// Once the job is slow: the mount table, and the device in it that the job waits for.
    slow_disk: Option<(Arc<Table>, u64)>,
    /// Closes when the job ends.
    end: watch::Receiver<()>,
}

/// Runs `work` on another thread. If the future is dropped before the work has started, it never starts.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    Job::default().run(work, |_| ()).await
}

/// The same, but never beside another job with this key. Use it for work that may hang and is repeated.
pub async fn unblock_alone<T: Send + 'static>(key: String, work: impl FnOnce() -> T + Send + 'static) -> T {
    Job { key: Some(key), ..Job::default() }.run(work, |_| ()).await
}

/// The same for a watcher's work on `path`. It also waits while another job hangs on that path's disk.
pub async fn unblock_on<T: Send + 'static>(
    key: String,
    path: &Path,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    Job { queue: Queue::Watchers, key: Some(key), path: Some(path.into()) }.run(work, |_| ()).await
}

impl Job {
    /// `busy_since` is told when this job, or the one that it waits for, has started.
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
        busy_since: impl Fn(Option<Instant>),
    ) -> T {
        let queue = QUEUES.with(|queues| queues[self.queue as usize].clone());
        let permit = loop {
            let permit = queue.clone().acquire_owned().await;
            let Some((started, mut end)) = self.blocker() else { break permit };
            drop(permit);
            busy_since(Some(started));
            let _ = end.changed().await;
            busy_since(None);
        };
        let ((is_running, end), started) = (watch::channel(()), Instant::now());
        RUNNING.with_borrow_mut(|all| {
            all.push(Running { key: self.key, started, slow_disk: None, end: end.clone() })
        });
        busy_since(Some(started));
        // In a task of its own, since the thread goes on even if the caller leaves.
        let supervisor = tokio::spawn(async move {
            let mut thread = pin!(on_a_thread(move || (work(), is_running).0));
            if let Ok(result) = timeout(SLOW, &mut thread).await {
                return result;
            }
            let disk = self.path.as_deref().and_then(disk_of);
            RUNNING.with_borrow_mut(|all| {
                all.iter_mut().find(|job| job.end.same_channel(&end)).map(|job| job.slow_disk = disk)
            });
            drop(permit);
            thread.await
        });
        match supervisor.await.or_else(|error| error.try_into_panic().map(Err)) {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(_) => std::future::pending().await,
        }
    }

    /// The start and the end of a job that this one must wait for.
    fn blocker(&self) -> Option<(Instant, watch::Receiver<()>)> {
        let is_on = |(table, device): &(Arc<Table>, u64)| {
            self.path
                .as_ref()
                .and_then(|path| table.holder(path))
                .is_some_and(|mount| mount.device == *device)
        };
        RUNNING.with_borrow_mut(|all| {
            all.retain(|job| job.end.has_changed().is_ok());
            let blocks = |job: &&Running| {
                (job.key.is_some() && job.key == self.key) || job.slow_disk.as_ref().is_some_and(is_on)
            };
            all.iter().find(blocks).map(|job| (job.started, job.end.clone()))
        })
    }
}

/// Goes by the spelling of the path alone. One that seems to be on the root disk or in memory may lead elsewhere
/// through a symlink, so those are not blamed.
fn disk_of(path: &Path) -> Option<(Arc<Table>, u64)> {
    let table = feed::read().ok()?;
    let mount =
        table.holder(path).filter(|mount| !table.is_root_filesystem(mount) && &*mount.kind != "tmpfs")?;
    Some((table.clone(), mount.device))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn stuck_jobs_hold_up_only_those_with_their_key() {
        let (releases, stuck): (Vec<_>, Vec<_>) = (0..2 * THREADS_PER_QUEUE)
            .map(|number| {
                let (release, held) = mpsc::channel::<()>();
                (release, tokio::spawn(unblock_alone(number.to_string(), move || held.recv().is_err())))
            })
            .unzip();
        let same_key = tokio::spawn(unblock_alone("0".into(), || ()));
        tokio::task::yield_now().await;
        assert_eq!(unblock(|| "free").await, "free");
        assert!(!same_key.is_finished());
        drop(releases);
        join_all(stuck).await;
        same_key.await.unwrap();
    }
}
