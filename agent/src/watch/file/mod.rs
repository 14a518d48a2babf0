//! `[file.NAME]`: keeps each target equal to the last good copy of its source.

pub mod config;
pub(crate) mod content;
mod judge;
mod place;
mod source;
mod target;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use content::Content;
use futures_util::future::{join_all, select_all};
use jiff::Timestamp;
use judge::{Seen, judge};
use source::{STILL, Source, State};
use target::{Kept, Target};
use tokio::time::{Instant, sleep_until};

use super::{Context, Mode, Watcher};
use crate::duration::SECOND;
use crate::health::{Gauge, Reporter, Verdict};
use crate::host::changes::Subscription;
use crate::watch::file::config::File;

/// For a read or a write of one file.
const PATIENCE: Duration = SECOND.saturating_mul(10);

/// The timer, for what inotify does not tell. While something is wrong it runs faster.
const EVERY: Duration = SECOND.saturating_mul(30);
const EVERY_WHILE_FAILING: Duration = SECOND.saturating_mul(2);

/// The least time between looks, so that a fight with another writer does not take a core.
const REST: Duration = Duration::from_millis(20);

/// While a source changes for less than this, its condition stays as it was.
const LONGEST_CHANGE: Duration = STILL.saturating_mul(6);

pub(super) struct FileWatcher {
    config: Arc<File>,
    context: Rc<Context>,
    source: Source,
    targets: Vec<Target>,
    /// One for each path, since one that lies on a hung disk falls silent.
    subscriptions: Vec<Subscription>,
    /// What an earlier run left at a target. It serves until the source gives a good copy.
    inherited: Option<Arc<Content>>,
    changing_since: Option<Instant>,
    rest_until: Instant,
    next_look: Instant,
}

impl FileWatcher {
    pub fn new(config: File, context: Rc<Context>) -> Self {
        let paths = config.targets.iter().chain([&config.source]);
        Self {
            source: Source::new(config.source.clone()),
            targets: config.targets.iter().cloned().map(Target::new).collect(),
            subscriptions: paths.map(|path| context.changes.watch(vec![path.clone()])).collect(),
            inherited: None,
            changing_since: None,
            rest_until: Instant::now(),
            next_look: Instant::now(),
            config: Arc::new(config),
            context,
        }
    }

    fn good(&self) -> Option<Arc<Content>> {
        self.source.good.clone().or_else(|| self.inherited.clone())
    }

    async fn keep_targets(&mut self) -> Vec<Kept> {
        let good = self.good();
        join_all(
            self.targets
                .iter_mut()
                .map(|target| target.keep(good.clone(), &self.source.way, &self.config, &self.context)),
        )
        .await
    }

    /// Gives nothing while the source is changing, unless that goes on and on.
    async fn look(&mut self) -> Option<Verdict> {
        if self.good().is_none() {
            self.inherited = self.keep_targets().await.into_iter().flatten().flatten().next();
        }
        self.source.look(self.inherited.as_ref().is_some_and(|left| left.is_pem)).await;
        let changing = self.source.state == State::Changing;
        let kept = if self.good().is_some() { self.keep_targets().await } else { Vec::new() };
        let fault = kept.into_iter().find_map(Result::err);

        let now = Instant::now();
        let failing = fault.is_some() || self.source.state != State::Good;
        // A write that keeps failing may itself cause the event that asks for the next.
        self.rest_until = now + if fault.is_some() { 10 * REST } else { REST };
        self.next_look =
            self.source.still_at().unwrap_or(now + if failing { EVERY_WHILE_FAILING } else { EVERY });
        self.changing_since = changing.then(|| self.changing_since.unwrap_or(now));
        if self.changing_since.is_some_and(|since| now < since + LONGEST_CHANGE) {
            return None;
        }
        let good = self.good();
        Some(judge(
            &self.config,
            Seen { source: &self.source.state, good: good.as_deref(), fault },
            Timestamp::now(),
        ))
    }
}

impl Watcher for FileWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let verdict = loop {
            match self.look().await {
                Some(verdict) => break verdict,
                None if self.context.mode == Mode::Check => self.wait().await,
                None => return,
            }
        };
        let ends = self.good().and_then(|good| Some(good.first_to_matter.as_ref()?.ends.as_second() as f64));
        reporter.gauge(Gauge::CertificateExpiry, ends);
        reporter.post(verdict);
    }

    async fn wait(&mut self) {
        sleep_until(self.rest_until).await;
        let changed =
            select_all(self.subscriptions.iter().map(|subscription| Box::pin(subscription.changed())));
        tokio::select! {
            _ = changed => {}
            () = sleep_until(self.next_look) => {}
        }
    }
}
