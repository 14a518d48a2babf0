//! `[consumer.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::consumer::Consumer;
use crate::health::{Reporter, Verdict};

pub(super) struct ConsumerWatcher {}

impl ConsumerWatcher {
    pub fn new(_config: Consumer, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for ConsumerWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
