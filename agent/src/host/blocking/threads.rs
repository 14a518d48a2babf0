//! The threads that blocking work runs on.
//!
//! tokio's pool adds a thread whenever a job comes before the last one's thread has gone idle, so a burst of
//! small jobs leaves dozens behind. Here a thread is free again as soon as its result has arrived.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, thread};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::duration::SECOND;

/// The thread ends when this is dropped.
type Worker = UnboundedSender<Box<dyn FnOnce() + Send>>;

const MAX_IDLE: usize = 4;

thread_local! {
    static IDLE: RefCell<Vec<Worker>> = RefCell::default();
}

/// Runs `work` at once, with no queue. An `Err` holds its panic.
pub async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> thread::Result<T> {
    let worker = loop {
        match IDLE.with_borrow_mut(Vec::pop).map_or_else(start_worker, Ok) {
            Ok(worker) => break worker,
            // The host has no thread to give now. One of ours may become idle, too.
            Err(_) => sleep(SECOND / 10).await,
        }
    };
    let (sender, receiver) = oneshot::channel();
    let _ = worker.send(Box::new(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work))))));
    let result = receiver.await.expect("a worker answers every job");
    IDLE.with_borrow_mut(|idle| idle.extend((idle.len() < MAX_IDLE).then_some(worker)));
    result
}

fn start_worker() -> io::Result<Worker> {
    let (worker, mut jobs): (Worker, _) = unbounded_channel();
    let serve = move || std::iter::from_fn(|| jobs.blocking_recv()).for_each(|job| job());
    thread::Builder::new().name("worker".into()).spawn(serve).map(|_| worker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn jobs_in_a_row_share_one_thread_even_after_a_panic() {
        let id = async || on_a_thread(|| thread::current().id()).await.unwrap();
        let first = id().await;
        assert!(on_a_thread(|| panic!("on purpose")).await.is_err());
        for _ in 0..1000 {
            assert_eq!(id().await, first);
        }
    }
}
