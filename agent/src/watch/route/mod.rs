//! `[route.NAME]`

use std::rc::Rc;

use super::{Context, Watcher};
use crate::config::route::Route;
use crate::health::{Reporter, Verdict};

pub(super) struct RouteWatcher {}

impl RouteWatcher {
    pub fn new(_config: Route, _context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for RouteWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}

pub(super) struct KernelWatcher {}

impl KernelWatcher {
    pub fn new(_context: Rc<Context>) -> Self {
        Self {}
    }
}

impl Watcher for KernelWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        reporter.post(Verdict::pending("this watcher is not built yet"));
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }
}
