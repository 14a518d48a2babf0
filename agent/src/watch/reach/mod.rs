//! `[reach.NAME]`: says which step of reaching an endpoint fails.

mod attempt;
pub mod config;
mod failure;
mod http;
mod judge;

use std::rc::Rc;

use attempt::Attempt;
use jiff::Timestamp;
use tokio::time::sleep;

use super::cert::expiry::Found;
use super::cert::used::ServerFile;
use super::planned_restart::excuse_api_server;
use super::{Context, OldWatcher};
use crate::duration::SECOND;
use crate::health::{Gauge, Labels, Reason, Reporter, State};
use crate::host::clock::{Uptime, shared_wait};
use crate::token::CallError;
use crate::watch::reach::config::Reach;

pub(super) struct ReachWatcher {
    config: Reach,
    context: Rc<Context>,
    reason: Reason,
    server_file: ServerFile,
}

impl ReachWatcher {
    pub fn new(config: Reach, context: Rc<Context>) -> Self {
        Self { config, context, reason: Reason::Pending, server_file: ServerFile::default() }
    }
}

impl OldWatcher for ReachWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        for is_second in [false, true] {
            let began = Uptime::now();
            let attempt = Attempt::make(&self.config, &mut self.server_file).await;
            if let Ok(Attempt { received: Some(received), presented, .. }) = &attempt {
                // The server's certificate is the series with no further label.
                let server = (Labels::new(), received.certificate.ends.as_second() as f64);
                reporter
                    .series(Gauge::CertificateExpiry, presented.iter().map(Found::series).chain([server]));
            }
            let verdict = match attempt {
                Ok(attempt) => judge::judge(&self.config, &attempt, Timestamp::now()),
                Err(error) => CallError::from(error).check_failed("Fix the file that the message names"),
            };
            // One lost attempt raises nothing.
            if is_second || verdict.reason.state() != State::Fail || verdict.reason == self.reason {
                self.reason = verdict.reason;
                return reporter
                    .post(excuse_api_server(verdict, &self.config.url, &self.context.store, began).await);
            }
            sleep(self.config.every.min(SECOND)).await;
        }
    }

    async fn wait(&mut self) {
        sleep(shared_wait(self.config.every)).await;
    }
}
