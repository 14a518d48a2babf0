//! This machine.

pub mod changes;
pub mod clock;
pub mod disk;
pub mod http_server;
pub mod netlink;
pub mod process;
pub mod rest;
pub mod settle;
pub mod static_pod;
pub mod store;

use std::os::fd::OwnedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The kernel's own limit on symlinks in one path.
const MOST_LINKS: u32 = 40;

/// Goes on after another task's panic, since that task is started again.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets the runtime wait for a descriptor.
#[allow(unsafe_code)]
fn register(descriptor: OwnedFd, interest: Interest) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?)
}

/// Runs file I/O on another thread, so that a slow disk cannot hold up a token.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}
