//! `[file.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::file::File;
use crate::health::{Reporter, Verdict};

pub(super) struct FileWatcher {}

impl FileWatcher {
    pub fn new(_config: File, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for FileWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
