//! `[reach.NAME]`: says which step of reaching an endpoint fails.

mod attempt;
pub mod config;
mod http;
mod judge;

use attempt::Attempt;
use jiff::Timestamp;
use tokio::time::sleep;

use super::Watcher;
use crate::duration::SECOND;
use crate::health::{Gauge, Reason, Reporter, State};
use crate::token::CallError;
use crate::watch::reach::config::Reach;

pub(super) struct ReachWatcher {
    config: Reach,
    reason: Reason,
}

impl ReachWatcher {
    pub fn new(config: Reach) -> Self {
        Self { config, reason: Reason::Pending }
    }
}

impl Watcher for ReachWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        for is_second in [false, true] {
            let attempt = Attempt::make(&self.config).await;
            if let Ok(Attempt { certificate_ends: Some(end), .. }) = &attempt {
                reporter.gauge(Gauge::CertificateExpiry, Some(end.as_second() as f64));
            }
            let verdict = match attempt {
                Ok(attempt) => judge::judge(&self.config, &attempt, Timestamp::now()),
                Err(error) => {
                    CallError::from(error).check_failed("Check the files of `ca`, `cert` and `key`")
                }
            };
            // One lost attempt raises nothing.
            if is_second || verdict.reason.state() != State::Fail || verdict.reason == self.reason {
                self.reason = verdict.reason;
                return reporter.post(verdict);
            }
            sleep(self.config.every.min(SECOND)).await;
        }
    }

    async fn wait(&mut self) {
        sleep(self.config.every).await;
    }
}
