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

use super::api_servers::{Others, ask_others, is_api_server};
use super::cert::used::ServerFile;
use super::{CannotLook, Context, Now, Schedule, Watcher, planned_restart};
use crate::health::Findings;
use crate::host::clock::Uptime;
use crate::remote;

/// The other API servers may be slow to answer. They are asked only once this one's fault is posted.
const FAILURES_BEFORE_ASKING_OTHERS: u32 = 2;

pub(super) struct ReachWatcher {
    config: Reach,
    context: Rc<Context>,
    server_file: ServerFile,
    is_api_server: bool,
    /// Attempts in a row that found the server down or not ready.
    failures: u32,
}

pub(super) struct Seen {
    attempt: Attempt,
    /// Describes the agent's own restart of this host's etcd member.
    restart: Option<String>,
    /// What the cluster's other API servers answered, if none of them is ready either.
    outage: Option<String>,
}

impl ReachWatcher {
    pub fn new(config: Reach, name: &str, context: Rc<Context>) -> Self {
        let is_api_server = is_api_server(name, &config);
        Self { config, context, server_file: ServerFile::default(), is_api_server, failures: 0 }
    }

    async fn find_outage(&self) -> Option<String> {
        let etcds = self.config.etcds.iter().map(|(name, etcd)| (name.as_str(), etcd));
        match ask_others(&self.config, etcds, &self.context.store).await.ok()? {
            Others::NoneIsReady(answers) => Some(answers),
            Others::OneIsReady | Others::NoneKnown => None,
        }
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
        let mut seen = Seen { attempt, restart: None, outage: None };
        if !seen.attempt.found_it_down() {
            self.failures = 0;
            return Ok(Ok(seen));
        }
        self.failures = self.failures.saturating_add(1);
        if seen.attempt.asks_for_health() {
            seen.restart = planned_restart::of_api_server(&self.context.store, began).await;
        }
        if self.is_api_server && seen.attempt.is_local() && self.failures > FAILURES_BEFORE_ASKING_OTHERS {
            seen.outage = self.find_outage().await;
        }
        Ok(Ok(seen))
    }

    fn judge(&self, seen: &Self::Seen, now: &Now) -> Findings {
        match seen {
            Ok(seen) => judge::judge(&self.config, seen, now),
            Err(error) => judge::unusable_files(error, now),
        }
    }
}
