//! `[file.NAME]`: keeps each target equal to the last good copy of its source.

mod claims;
pub mod config;
pub(crate) mod content;
pub(super) mod fitness;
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
use judge::Seen;
use source::Source;
use target::{Copy, failed};

use super::{CannotLook, Context, Mode, Now, Schedule, Watcher};
use crate::duration::SECOND;
use crate::health::{Fault, Findings};
use crate::host::blocking::PeriodicJob;
use crate::host::changes::Subscription;

/// For a read or a write of one file.
const DISK_TIMEOUT: Duration = SECOND.saturating_mul(10);

/// For the changes that inotify does not report.
const EVERY: Duration = SECOND.saturating_mul(30);

/// The least time between looks, so that a conflict with another writer does not take a core.
const MIN_GAP: Duration = Duration::from_millis(20);

/// What a job found at a target.
enum Found {
    Right,
    /// It differs from the good copy, and may be written.
    Outdated,
    /// What an earlier run left there.
    Left(Option<Content>),
    Failed(Fault),
}

struct Target {
    /// Each target has its own, so that one on a hung disk holds up no other.
    job: PeriodicJob<Found>,
    /// Why the last write failed.
    write_fault: Option<Fault>,
}

struct FileWatcher {
    config: Arc<File>,
    context: Rc<Context>,
    source: Source,
    /// In the order of the config's targets.
    targets: Vec<Target>,
    /// One for each path, since a hung disk stops the events of its subscription.
    subscriptions: Vec<Subscription>,
}

impl FileWatcher {
    fn new(config: File, context: Rc<Context>) -> Self {
        let paths = config.targets.iter().chain([&config.source]);
        let target = |_| Target { job: PeriodicJob::new(DISK_TIMEOUT), write_fault: None };
        Self {
            source: Source::new(config.source.clone()),
            targets: config.targets.iter().map(target).collect(),
            subscriptions: paths.map(|path| context.changes.watch(vec![path.clone()])).collect(),
            config: Arc::new(config),
            context,
        }
    }

    async fn on_each_target(&mut self, work: impl Fn(&Path) -> Found + Clone + Send + 'static) -> Vec<Found> {
        let each = self.targets.iter_mut().zip(&self.config.targets).map(async |(target, path)| {
            let (work, own_path) = (work.clone(), path.clone());
            target.job.run_on(path, move || work(&own_path)).await.unwrap_or_else(|| {
                let message = format!("cannot publish {}: its disk does not answer", path.display());
                Found::Failed(failed(message, "Read `journalctl -k`"))
            })
        });
        join_all(each).await
    }

    async fn left_by_earlier_run(&mut self) -> Option<Arc<Content>> {
        let config = self.config.clone();
        let protected = self.context.protected.borrow().clone();
        let found = self.on_each_target(move |path| Found::Left(target::left_at(path, &config, &protected)));
        found.await.into_iter().find_map(|found| match found {
            Found::Left(content) => content.map(Arc::new),
            Found::Right | Found::Outdated | Found::Failed(_) => None,
        })
    }

    /// What the targets must hold, once there is a good copy.
    fn copy(&self) -> Option<Arc<Copy>> {
        let content = self.source.good.clone()?;
        Some(Arc::new(Copy {
            config: self.config.clone(),
            is_secret: content.holds_key || self.source.is_secret,
            content,
            source_places: self.source.places.clone(),
            protected: self.context.protected.borrow().clone(),
            runtime_dir: self.context.runtime_dir.clone(),
        }))
    }
}

impl Watcher for FileWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        // A write that keeps failing may itself cause the event that asks for the next.
        let is_failing = self.targets.iter().any(|target| target.write_fault.is_some());
        Schedule { min_gap: if is_failing { 10 * MIN_GAP } else { MIN_GAP }, ..Schedule::every(EVERY) }
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        if self.source.good.is_none() {
            self.source.good = self.left_by_earlier_run().await;
        }
        let protected = self.context.protected.borrow().clone();
        self.source.look(protected).await;
        let mut seen = Seen {
            source: self.source.state.clone(),
            settles_in: self.source.settles_in(),
            good: self.source.good.clone(),
            is_secret: self.source.is_secret,
            ..Seen::default()
        };
        let Some(copy) = self.copy() else { return Ok(seen) };
        let compare = move |path: &Path| match copy.is_needed_at(path) {
            Ok(false) => Found::Right,
            Ok(true) => Found::Outdated,
            Err(fault) => Found::Failed(fault),
        };
        let found = self.on_each_target(compare).await;
        for ((found, target), path) in found.into_iter().zip(&mut self.targets).zip(&self.config.targets) {
            let fault = match found {
                Found::Outdated if self.context.mode == Mode::Check => Some(target::differs(path)),
                Found::Outdated => {
                    seen.needs_write = true;
                    seen.awaits_first_write |= target.write_fault.is_none();
                    target.write_fault.clone()
                }
                Found::Failed(fault) => Some(fault),
                Found::Right | Found::Left(_) => {
                    target.write_fault = None;
                    None
                }
            };
            seen.target_faults.extend(fault.map(|fault| fault.with_key(path.display())));
        }
        Ok(seen)
    }

    fn judge(&self, seen: &Seen, now: &Now) -> Findings {
        judge::judge(&self.config, seen, now.wall)
    }

    async fn act(&mut self, seen: &Seen, _: &[Fault]) -> bool {
        let Some(copy) = self.copy().filter(|_| seen.needs_write) else { return false };
        let write = move |path: &Path| copy.write_to(path).map_or_else(Found::Failed, |()| Found::Right);
        let mut has_changed = seen.awaits_first_write;
        for (found, target) in self.on_each_target(write).await.into_iter().zip(&mut self.targets) {
            let fault = if let Found::Failed(fault) = found { Some(fault) } else { None };
            has_changed |= fault.is_some() != target.write_fault.is_some();
            target.write_fault = fault;
        }
        has_changed
    }

    async fn changed(&mut self) {
        select_all(self.subscriptions.iter().map(|subscription| Box::pin(subscription.changed()))).await;
    }
}
