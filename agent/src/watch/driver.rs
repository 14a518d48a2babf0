//! The loop that every watcher runs in.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Mode, Watcher};
use crate::duration::human;
use crate::health::{Reason, Reporter, Verdict};

/// Longer than any look that is making progress.
const STUCK_AFTER: Duration = Duration::from_secs(300);

pub struct Driver {
    pub mode: Mode,
    pub reporter: Reporter,
    /// Asks for a look now: the clock has stepped, or an operator has changed something.
    pub wake: watch::Receiver<()>,
}

impl Driver {
    pub(super) fn drive(self, watcher: impl Watcher + 'static) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.run(watcher))
    }

    async fn run(mut self, mut watcher: impl Watcher) {
        if self.mode == Mode::Check {
            return timeout(STUCK_AFTER, watcher.check(&self.reporter))
                .await
                .unwrap_or_else(|_| self.report_stuck());
        }
        loop {
            self.examine(&mut watcher).await;
            watcher.act(&self.reporter).await;
            tokio::select! {
                () = watcher.wait() => {}
                Ok(()) = self.wake.changed() => {}
            }
        }
    }

    async fn examine(&self, watcher: &mut impl Watcher) {
        let mut look = pin!(watcher.examine(&self.reporter));
        if timeout(STUCK_AFTER, &mut look).await.is_err() {
            self.report_stuck();
            // A second look would only get stuck beside the first.
            look.await;
        }
    }

    fn report_stuck(&self) {
        let message = format!("the check has been stuck for {}", human(STUCK_AFTER));
        self.reporter.post(Verdict::new(
            Reason::CheckFailed,
            message,
            "Look for a hung disk in `journalctl -k`",
        ));
    }
}
