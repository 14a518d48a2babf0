//! `[etcd.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::etcd::Etcd;
use crate::health::{Reporter, Verdict};

pub(super) struct EtcdWatcher {}

impl EtcdWatcher {
    pub fn new(_config: Etcd, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for EtcdWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
