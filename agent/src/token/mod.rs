//! Keeps tokens fresh, and hands them out.

mod azure;
pub mod config;
pub mod endpoint;
mod files;
mod formats;
mod handle;
mod issuer;
mod judge;
mod keeper;
pub mod keystone;
mod lifetime;
mod schedule;
mod worker;

use std::path::Path;

pub use files::Files;
pub use formats::Published;
pub use handle::{CallError, Handle, Tokens};
use keeper::Keeper;
pub use lifetime::Token;
use tokio::sync::watch;
use worker::Worker;

use crate::health::Reporter;
use crate::host::changes::Changes;
use crate::host::store::Store;
use crate::token::config::Issuer;

/// What one token's task needs.
pub struct Task<'a> {
    pub config: config::Token,
    pub reporter: Reporter,
    /// False for a command, which holds its token in memory.
    pub publishes: bool,
    pub runtime_dir: &'a Path,
    pub store: &'a Store,
    pub changes: &'a Changes,
    pub tokens: &'a Tokens,
    pub clock_steps: watch::Receiver<()>,
}

impl Task<'_> {
    /// Never returns.
    pub async fn run(self) {
        let name = self.reporter.subject().name();
        let (slot, files) = (self.tokens.slot(name), Files::new(self.runtime_dir, name));
        let keeper = Keeper::new(self.config.clone(), files, self.reporter.clone(), self.publishes);
        let work = async {
            match self.config.issuer {
                Issuer::Azure(config) => {
                    let issuer = azure::Imds::new(config, self.runtime_dir);
                    Worker::new(issuer, &keeper, slot).run(self.clock_steps).await;
                }
                Issuer::Keystone(config) => {
                    let issuer = keystone::Keystone::new(
                        config,
                        self.runtime_dir,
                        self.store.clone(),
                        self.changes.clone(),
                    );
                    Worker::new(issuer, &keeper, slot).run(self.clock_steps).await;
                }
            }
        };
        tokio::join!(work, keeper.keep(self.changes), keeper.run_hooks(self.store));
    }
}
