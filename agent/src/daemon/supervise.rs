//! Tasks that are started again after a panic, and only when their settings change.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep};

use crate::duration::{MINUTE, SECOND, human};
use crate::health::{Fault, Reason};

/// Says where a panic happened. Only a fixed text is repeated: a formatted one may hold a secret.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!("panic at {place} {}", panic.payload().downcast_ref::<&str>().unwrap_or(&""));
    }));
}

pub struct Task<Settings> {
    pub settings: Settings,
    handle: JoinHandle<()>,
}

impl<Settings: Clone + 'static> Task<Settings> {
    /// `report` is told of a panic, and told `None` when the work starts again.
    pub fn start(
        settings: Settings,
        work: impl AsyncFn(Settings) + 'static,
        report: impl Fn(Option<Fault>) + 'static,
    ) -> Self {
        let own = settings.clone();
        let handle = spawn_local(async move {
            let mut gap = SECOND;
            loop {
                let started = Instant::now();
                if AssertUnwindSafe(work(own.clone())).catch_unwind().await.is_ok() {
                    return;
                }
                gap = if started.elapsed() > MINUTE { SECOND } else { (gap * 2).min(MINUTE) };
                let message = format!("a task panicked, and starts again in {}", human(gap));
                report(Some(Fault::new(
                    Reason::CheckFailed,
                    message,
                    "This is a bug: please report it, with the journal's entry",
                )));
                sleep(gap).await;
                report(None);
            }
        });
        Self { settings, handle }
    }

    /// Returns once the work has let go of its ports and files.
    pub async fn stop(self) {
        self.handle.abort();
        let _ = self.handle.await;
    }

    /// Leaves `slot` running with `wanted`, and alone if it already is.
    pub async fn converge(
        slot: &mut Option<Self>,
        wanted: Option<Settings>,
        start: impl FnOnce(Settings) -> Self,
    ) where
        Settings: PartialEq,
    {
        if slot.as_ref().map(|task| &task.settings) != wanted.as_ref() {
            if let Some(task) = slot.take() {
                task.stop().await;
            }
            *slot = wanted.map(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::rc::Rc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_is_reported_and_started_again() {
        let (starts, reports) = (Rc::new(Cell::new(0)), Rc::new(RefCell::new(Vec::new())));
        let work = async |starts: Rc<Cell<u32>>| assert!(starts.replace(starts.get() + 1) == 2);
        let heard = reports.clone();
        let report = move |fault: Option<Fault>| heard.borrow_mut().extend(fault.map(|fault| fault.reason));
        let run = async { Task::start(starts.clone(), work, report).handle.await.unwrap() };
        tokio::task::LocalSet::new().run_until(run).await;
        assert_eq!((starts.get(), &reports.borrow()[..]), (3, &[Reason::CheckFailed; 2][..]));
    }
}
