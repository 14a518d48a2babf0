//! `[mount.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::mount::Mount;
use crate::health::{Reporter, Verdict};

pub(super) struct MountWatcher {}

impl MountWatcher {
    pub fn new(_config: Mount, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for MountWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}

pub(super) struct HostWatcher {}

impl HostWatcher {
    pub fn new(_covered: Vec<Mount>, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for HostWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
