//! `[file.NAME]`: keeps each target equal to the last good copy of its source.

mod claims;
pub mod config;
pub(crate) mod content;
mod judge;
mod source;
mod target;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use config::File;
use content::Content;
use futures_util::future::{join_all, select_all};
use jiff::Timestamp;
use judge::{Seen, judge};
use source::{SETTLE_TIME, Source, State};
use target::{Copy, failed};
use tokio::time::{Instant, sleep_until};

use super::{Context, OldWatcher};
use crate::duration::SECOND;
use crate::health::{Gauge, Reporter, Verdict};
use crate::host::blocking::PeriodicJob;
use crate::host::changes::Subscription;
use crate::host::clock::shared_wait;

/// For a read or a write of one file.
const DISK_TIMEOUT: Duration = SECOND.saturating_mul(10);

/// The timer, for what inotify does not report. While something is wrong it runs faster.
const EVERY: Duration = SECOND.saturating_mul(30);
const EVERY_WHILE_FAILING: Duration = SECOND.saturating_mul(2);

/// The least time between looks, so that a conflict with another writer does not take a core.
const MIN_GAP: Duration = Duration::from_millis(20);

/// While a source changes for less than this, its condition stays as it was.
const MAX_CHANGE_TIME: Duration = SETTLE_TIME.saturating_mul(6);

/// What a job found at a target, if it looked for an earlier run's copy.
type TargetResult = Result<Option<Content>, Verdict>;

struct FileWatcher {
    config: Arc<File>,
    context: Rc<Context>,
    source: Source,
    /// One for each target, so that one on a hung disk holds up no other.
    jobs: Vec<PeriodicJob<TargetResult>>,
    /// One for each path, for the same reason.
    subscriptions: Vec<Subscription>,
    /// What an earlier run left at a target. It serves until the source gives a good copy.
    inherited: Option<Arc<Content>>,
    changing_since: Option<Instant>,
    earliest_look: Instant,
    next_look: Instant,
}

impl FileWatcher {
    fn new(config: File, context: Rc<Context>) -> Self {
        let paths = config.targets.iter().chain([&config.source]);
        Self {
            source: Source::new(config.source.clone()),
            jobs: config.targets.iter().map(|_| PeriodicJob::new(DISK_TIMEOUT)).collect(),
            subscriptions: paths.map(|path| context.changes.watch(vec![path.clone()])).collect(),
            inherited: None,
            changing_since: None,
            earliest_look: Instant::now(),
            next_look: Instant::now(),
            config: Arc::new(config),
            context,
        }
    }

    fn good(&self) -> Option<Arc<Content>> {
        self.source.good.clone().or_else(|| self.inherited.clone())
    }

    async fn on_each_target(
        &mut self,
        work: impl Fn(&Path) -> TargetResult + Clone + Send + 'static,
    ) -> Vec<TargetResult> {
        let each = self.jobs.iter_mut().zip(&self.config.targets).map(async |(job, path)| {
            let (work, own_path) = (work.clone(), path.clone());
            job.run_on(path, move || work(&own_path)).await.unwrap_or_else(|| {
                Err(failed(
                    format!("cannot publish {}: its disk does not answer", path.display()),
                    "Read `journalctl -k`",
                ))
            })
        });
        join_all(each).await
    }

    /// Does `work` for each target, and posts the verdict. Says whether there was one: while the source is
    /// changing there is none, unless that goes on for long.
    async fn finish(&mut self, reporter: &Reporter, work: fn(&Copy, &Path) -> Result<(), Verdict>) -> bool {
        let (good, mut fault) = (self.good(), None);
        let is_secret = good.as_ref().is_some_and(|good| good.holds_key || self.source.is_secret);
        if let Some(content) = good.clone() {
            let copy = Arc::new(Copy {
                config: self.config.clone(),
                content,
                is_secret,
                source_places: self.source.places.clone(),
                protected: self.context.protected.borrow().clone(),
                runtime_dir: self.context.runtime_dir.clone(),
            });
            let results = self.on_each_target(move |path| work(&copy, path).map(|()| None)).await;
            fault = results.into_iter().find_map(Result::err);
        }
        let (now, is_failing) = (Instant::now(), fault.is_some() || self.source.state != State::Good);
        // A write that keeps failing may itself cause the event that asks for the next.
        self.earliest_look = now + if fault.is_some() { 10 * MIN_GAP } else { MIN_GAP };
        self.next_look = self
            .source
            .settles_at()
            .unwrap_or(now + if is_failing { EVERY_WHILE_FAILING } else { shared_wait(EVERY) });
        self.changing_since =
            (self.source.state == State::Changing).then(|| self.changing_since.unwrap_or(now));
        if self.changing_since.is_some_and(|since| now < since + MAX_CHANGE_TIME) {
            return false;
        }
        let ends =
            good.as_ref().and_then(|good| Some(good.first_to_matter.as_ref()?.ends.as_second() as f64));
        reporter.gauge(Gauge::CertificateExpiry, ends);
        let seen = Seen {
            source: &self.source.state,
            good: good.as_deref(),
            is_secret: self.source.is_secret,
            fault,
        };
        reporter.post(judge(&self.config, seen, Timestamp::now()));
        true
    }
}

impl OldWatcher for FileWatcher {
    /// Posts nothing, since the verdict depends on whether the targets can be written.
    async fn examine(&mut self, _: &Reporter) {
        let protected = self.context.protected.borrow().clone();
        if self.good().is_none() {
            let (config, protected) = (self.config.clone(), protected.clone());
            let left = self.on_each_target(move |path| Ok(target::left_at(path, &config, &protected))).await;
            self.inherited = left.into_iter().flatten().flatten().next().map(Arc::new);
        }
        self.source.look(protected, self.inherited.as_ref().is_some_and(|left| left.is_pem)).await;
    }

    async fn act(&mut self, reporter: &Reporter) {
        self.finish(reporter, Copy::write_to).await;
    }

    async fn check(&mut self, reporter: &Reporter) {
        let compare = |copy: &Copy, path: &Path| {
            let message = format!(
                "{} is missing, or has another content, owner or mode than it should",
                path.display()
            );
            if copy.is_needed_at(path)? {
                Err(failed(message, "Start the agent, and see `hostkeel status`"))
            } else {
                Ok(())
            }
        };
        self.examine(reporter).await;
        while !self.finish(reporter, compare).await {
            self.wait().await;
            self.examine(reporter).await;
        }
    }

    async fn wait(&mut self) {
        sleep_until(self.earliest_look).await;
        let changed =
            select_all(self.subscriptions.iter().map(|subscription| Box::pin(subscription.changed())));
        tokio::select! {
            _ = changed => {}
            () = sleep_until(self.next_look) => {}
        }
    }
}
