//! The watchers: one module for each kind of section.
//!
//! Each has a part that looks (I/O) and a part that judges (a pure function of what was seen).

pub mod backup;
pub mod cloud_routes;
pub mod consumer;
mod driver;
pub mod etcd;
pub mod file;
pub mod mount;
pub mod reach;
pub mod route;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

pub use driver::Driver;

use crate::config::Section;
use crate::health::Reporter;
use crate::host::changes::Changes;
use crate::host::store::Store;
use crate::token::Tokens;

/// The daemon goes round `examine`, `act` and `wait`. `check` calls `examine` once.
///
/// A watcher is dropped, at any await, when its section changes or the agent stops.
trait Watcher {
    /// Looks, judges and posts. It may post more than once; if it posts nothing, the condition stays.
    async fn examine(&mut self, reporter: &Reporter);

    /// Does what `examine` found to do.
    async fn act(&mut self, _reporter: &Reporter) {}

    /// Resolves when it is time to look again, by a timer or an event. Must be cancel-safe.
    async fn wait(&mut self);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Run,
    /// One look, with no grace, that changes nothing.
    Check,
}

/// What all tasks share.
pub struct Context {
    pub mode: Mode,
    pub runtime_dir: PathBuf,
    pub store: Store,
    pub changes: Changes,
    pub tokens: Tokens,
}

impl Context {
    fn grace(&self, configured: Duration) -> Duration {
        if self.mode == Mode::Run { configured } else { Duration::ZERO }
    }
}

/// Runs the watcher of `section`: for good in the daemon, and for one look in `check`.
pub async fn run(section: Section, context: Rc<Context>, driver: Driver) {
    match section {
        Section::Token(_) => unreachable!("a token has a worker, not a watcher"),
        Section::Mount(config) => driver.drive(mount::MountWatcher::new(config, context)).await,
        Section::HostMounts(covered) => driver.drive(mount::HostWatcher::new(covered, context)).await,
        Section::Route(config) => driver.drive(route::RouteWatcher::new(config, context)).await,
        Section::KernelRoutes => driver.drive(route::RouteWatcher::of_host(context)).await,
        Section::CloudRoutes(config) => {
            driver.drive(cloud_routes::CloudRoutesWatcher::new(config, context)).await
        }
        Section::Reach(config) => driver.drive(reach::ReachWatcher::new(config)).await,
        Section::File(config) => driver.drive(file::FileWatcher::new(config, context)).await,
        Section::Backup(config) => driver.drive(backup::BackupWatcher::new(config, context)).await,
        Section::Etcd(config) => driver.drive(etcd::EtcdWatcher::new(config, context)).await,
        Section::Consumer(config) => driver.drive(consumer::ConsumerWatcher::new(*config, context)).await,
    }
}
