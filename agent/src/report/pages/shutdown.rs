//! Tells when the host shuts down. Its programs then stop before the agent does, and that can take minutes.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::duration::{MINUTE, SECOND};
use crate::host::systemd;

/// A shutdown that takes longer is stuck.
const MAX_TIME: Duration = MINUTE.saturating_mul(10);

const ASK_EVERY: Duration = SECOND.saturating_mul(8);

#[derive(Default)]
pub struct Shutdown {
    asked: Cell<Option<Instant>>,
    began: Cell<Option<Instant>>,
}

impl Shutdown {
    /// Asking takes a process, so it is done only if `matters`.
    pub async fn is_under_way(&self, matters: bool) -> bool {
        let is_due = self.asked.get().is_none_or(|asked| asked.elapsed() >= ASK_EVERY);
        if matters && is_due && self.began.get().is_none() {
            self.asked.set(Some(Instant::now()));
            let target = timeout(2 * SECOND, systemd::unit("shutdown.target")).await;
            self.began.set(matches!(target, Ok(Ok(target)) if target.has_job).then(Instant::now));
        }
        self.began.get().is_some_and(|began| began.elapsed() < MAX_TIME)
    }
}
