//! `[backup.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::backup::Backup;
use crate::health::{Reporter, Verdict};

pub(super) struct BackupWatcher {}

impl BackupWatcher {
    pub fn new(_config: Backup, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for BackupWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
