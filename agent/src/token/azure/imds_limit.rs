//! IMDS allows the whole VM 5 requests at once and 20 a second. This keeps us to 4 and 16.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

const MAX_AT_ONCE: usize = 4;

/// Each request counts as lasting at least this long.
const MIN_DURATION: Duration = Duration::from_millis(300);

/// Makes `request` once the limits allow it.
pub async fn within<T>(lock_dir: &Path, request: impl Future<Output = T>) -> T {
    static IN_THIS_PROCESS: Semaphore = Semaphore::const_new(MAX_AT_ONCE);
    let locks = (IN_THIS_PROCESS.acquire().await, lock_a_file(lock_dir).await);
    let free_at = Instant::now() + MIN_DURATION;
    let answer = request.await;
    tokio::spawn(async move {
        sleep_until(free_at).await;
        drop(locks);
    });
    answer
}

/// Extends the limit to `check` and `routes`, where they may write to runtime_dir.
async fn lock_a_file(lock_dir: &Path) -> Option<File> {
    // Bounded, so that stopped processes that hold every lock cannot hold up a token.
    for _ in 0..200 {
        for number in 0..MAX_AT_ONCE {
            let file = File::create(lock_dir.join(format!("imds-{number}.lock"))).ok()?;
            if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return Some(file);
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
    None
}
