//! TRANSITION: the loop of the watchers that are not yet on the new driver.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::time::timeout;

use super::Driver;
use crate::duration::human;
use crate::health::{Reason, Verdict};
use crate::watch::{Mode, OldWatcher};

/// Longer than any look that is making progress.
const STUCK_AFTER: Duration = Duration::from_secs(300);

impl Driver {
    pub(in crate::watch) fn drive_old(
        self,
        watcher: impl OldWatcher + 'static,
    ) -> LocalBoxFuture<'static, ()> {
        Box::pin(crate::host::blocking::as_watcher(
            self.reporter.subject().kind().to_owned(),
            self.run_old(watcher),
        ))
    }

    async fn run_old(mut self, mut watcher: impl OldWatcher) {
        if self.mode == Mode::Check {
            return timeout(STUCK_AFTER, watcher.check(&self.reporter))
                .await
                .unwrap_or_else(|_| self.report_stuck_old());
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

    async fn examine(&self, watcher: &mut impl OldWatcher) {
        let mut look = pin!(watcher.examine(&self.reporter));
        if timeout(STUCK_AFTER, &mut look).await.is_err() {
            self.report_stuck_old();
            // A second look would only get stuck beside the first.
            look.await;
        }
    }

    fn report_stuck_old(&self) {
        let message = format!("the check has been stuck for {}", human(STUCK_AFTER));
        self.reporter.post(Verdict::new(
            Reason::CheckFailed,
            message,
            "Look for a hung disk in `journalctl -k`",
        ));
    }
}
