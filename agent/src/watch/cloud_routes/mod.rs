//! `[cloud_routes.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::cloud_routes::CloudRoutes;
use crate::health::{Reporter, Verdict};

pub(super) struct CloudRoutesWatcher {}

impl CloudRoutesWatcher {
    pub fn new(_config: CloudRoutes, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for CloudRoutesWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
