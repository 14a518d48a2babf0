//! `[reach.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::reach::Reach;
use crate::health::{Reporter, Verdict};

pub(super) struct ReachWatcher {}

impl ReachWatcher {
    pub fn new(_config: Reach, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for ReachWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
