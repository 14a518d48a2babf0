//! `[reach.NAME]`: says which step of reaching an endpoint fails.

mod attempt;
mod client;
pub mod config;
mod failure;
mod http;
mod judge;
mod reply;

use std::rc::Rc;

use attempt::Attempt;
use client::Client;
use config::Reach;
use jiff::Timestamp;

use super::cert::used::ServerFile;
use super::planned_restart::excuse_api_server;
use super::{CannotLook, Context, Now, Schedule, Watcher};
use crate::health::{Fault, Findings};
use crate::host::clock::Uptime;
use crate::remote;

pub(super) struct ReachWatcher {
    config: Reach,
    context: Rc<Context>,
    server_file: ServerFile,
}

pub(super) struct Seen {
    attempt: Attempt,
    endpoint_fault: Option<Fault>,
}

impl ReachWatcher {
    pub fn new(config: Reach, context: Rc<Context>) -> Self {
        Self { config, context, server_file: ServerFile::default() }
    }
}

impl Watcher for ReachWatcher {
    /// An error is a fault of this host's own files, and says nothing about the endpoint.
    type Seen = Result<Seen, remote::Error>;

    fn schedule(&self) -> Schedule {
        Schedule::every(self.config.every)
    }

    async fn look(&mut self) -> Result<Self::Seen, CannotLook> {
        let began = Uptime::now();
        let client = match Client::load(&self.config).await {
            Ok(client) => client,
            Err(error) => return Ok(Err(error)),
        };
        let attempt = Attempt::make(client, self.config.timeout, &mut self.server_file).await;
        let mut endpoint_fault = judge::endpoint_fault(&self.config, &attempt, Timestamp::now());
        if let Some(fault) = endpoint_fault {
            endpoint_fault = Some(excuse_api_server(fault, &attempt.url, &self.context.store, began).await);
        }
        Ok(Ok(Seen { attempt, endpoint_fault }))
    }

    fn judge(&self, seen: &Self::Seen, now: &Now) -> Findings {
        match seen {
            Ok(seen) => judge::judge(&self.config, seen, now),
            Err(error) => judge::unusable_files(error, now),
        }
    }
}
