//! `verify = true`: reads the newest backup now and then, while the listings go on.

mod fetch;
mod judge;
mod memory;
mod once;
mod stream;

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use self::fetch::{Finding, Source};
pub use self::judge::Expected;
use self::memory::{Checked, Look, Memory, Search};
pub use self::once::{Report, verify_file, verify_store};
use self::stream::Reader;
use super::config::Backup;
use crate::duration::{HOUR, SECOND, human};
use crate::health::{Gauge, Reason, Reporter, Verdict};
use crate::host::changes::Subscription;
use crate::remote::objects::Object;
use crate::remote::quote;
use crate::watch::{Context, Mode};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const MAX_RETRY: Duration = HOUR;

pub struct Verifier {
    source: Source,
    context: Rc<Context>,
    encryption_config: Subscription,
    /// Loaded at the first look.
    memory: Option<Memory>,
    /// True until the newest backup has a result.
    is_start: bool,
    failure: Option<Failure>,
    /// At most one read. It gives its result, and whether that is of the newest backup.
    job: JoinSet<(Checked, bool)>,
    finished: Option<(Checked, bool)>,
    next_look: Option<Instant>,
}

/// The newest backup could not be read.
struct Failure {
    checked: Checked,
    /// How long to wait before the same object is tried again.
    pause: Duration,
}

impl Verifier {
    pub fn new(config: &Backup, context: Rc<Context>) -> Self {
        let file = config.etcd.as_ref().and_then(|(_, etcd)| etcd.encryption_config.clone());
        Self {
            source: Source::new(config, &context),
            encryption_config: context.changes.watch(file.into_iter().collect()),
            context,
            memory: None,
            is_start: true,
            failure: None,
            job: JoinSet::new(),
            finished: None,
            next_look: None,
        }
    }

    /// Starts the read that is due, and judges by the results so far.
    pub async fn examine(&mut self, config: &Backup, snapshots: &[Object], reporter: &Reporter) -> Verdict {
        let name = reporter.subject().name();
        let before = match &self.memory {
            Some(memory) => memory.clone(),
            None => self.load(name).await,
        };
        let expected = Expected::of(config.etcd_section(), &self.context.store).await;
        let mut memory = before.clone();
        self.take_result(&mut memory, config.verify_every);
        memory.follow(snapshots);
        let mut look =
            Look { snapshots, expected: &expected, every: config.verify_every, now: Timestamp::now() };
        if self.context.mode == Mode::Check {
            once::complete(&mut memory, &self.source, look).await;
            look.now = Timestamp::now();
        } else {
            self.start_job(&memory, look);
            if memory != before
                && let Err(error) = self.context.store.save(&file_name(name), &memory).await
            {
                tracing::warn!("backup:{name}: cannot store what was verified: {error}");
            }
        }
        // It stays while later backups are bad, so that an alert on its age fires.
        if let Some(good) = memory.latest.as_ref().filter(|latest| expected.is_good(&latest.finding)) {
            reporter.gauge(Gauge::VerifiedBackup, Some(good.at.as_second() as f64));
        }
        let verdict = self.judge(&memory, look);
        self.memory = Some(memory);
        verdict
    }

    /// Resolves when there is something new to judge, or to start. Cancel-safe.
    pub async fn wait(&mut self) {
        let next_look = self.next_look.unwrap_or_else(Instant::now);
        tokio::select! {
            Some(result) = self.job.join_next() => {
                self.finished = Some(result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
            }
            () = sleep_until(next_look), if self.next_look.is_some() => self.next_look = None,
            () = self.encryption_config.changed() => {}
        }
    }

    /// A result that is lost costs only one more download.
    async fn load(&self, name: &str) -> Memory {
        let store = self.source.location.to_string();
        let stored = self.context.store.load::<Memory>(&file_name(name)).await.ok().flatten();
        stored.filter(|memory| memory.store == store).unwrap_or_else(|| Memory::new(store))
    }

    fn take_result(&mut self, memory: &mut Memory, every: Duration) {
        match self.finished.take() {
            Some((checked, true)) if checked.is_unread() => {
                let pause = self.failure.as_ref().map_or(FIRST_RETRY, |failure| 2 * failure.pause);
                self.failure = Some(Failure { checked, pause: pause.min(every).min(MAX_RETRY) });
            }
            Some((checked, true)) => {
                (self.is_start, self.failure) = (false, None);
                memory.record(checked, true);
            }
            Some((checked, false)) => memory.record(checked, false),
            None => {}
        }
    }

    fn start_job(&mut self, memory: &Memory, look: Look) {
        self.next_look = None;
        if !self.job.is_empty() {
            return;
        }
        let (newest, is_due) =
            (&look.snapshots[0], memory.is_due(look, self.is_start || self.failure.is_some()));
        if !is_due {
            (self.is_start, self.failure) = (false, None);
        }
        let (object, pause) = match (memory.search(look), &self.failure) {
            (_, Some(Failure { checked, pause })) => {
                let pause = if checked.is_of(newest) { *pause } else { FIRST_RETRY.min(*pause) };
                let left = pause.checked_sub(checked.age(look.now));
                (left.is_none().then_some(newest), left)
            }
            _ if is_due => (Some(newest), None),
            (Some(Search::Next(object)), None) => (Some(object), None),
            (_, None) => {
                (None, memory.latest.as_ref().map(|latest| look.every.saturating_sub(latest.age(look.now))))
            }
        };
        self.next_look = pause.map(|pause| Instant::now() + pause);
        if let Some(object) = object.cloned() {
            let (source, is_newest) = (self.source.clone(), object == *newest);
            let reader = Reader { keys: look.expected.keys().cloned(), is_paced: true };
            self.job.spawn_local(async move { (once::check(&source, &object, reader).await, is_newest) });
        }
    }

    fn judge(&self, memory: &Memory, look: Look) -> Verdict {
        let newest = &look.snapshots[0];
        let is_bad = |latest: &Checked| latest.is_of(newest) && look.expected.is_bad(&latest.finding);
        if let Some(Failure { checked, .. }) = &self.failure
            && !memory.latest.as_ref().is_some_and(is_bad)
        {
            return look.expected.judge(&quote(&checked.name, &[]), &checked.finding);
        }
        match (&memory.latest, memory.judge(look)) {
            (Some(latest), Some(Verdict { reason: Reason::Ok, .. }))
                if !latest.has_same_keys(look.expected) =>
            {
                Verdict::pending(format!(
                    "verifying {} with the changed encryption config",
                    quote(&newest.name, &[])
                ))
            }
            (Some(latest), Some(Verdict { reason: Reason::Ok, message, .. })) => {
                let name = quote(&latest.name, &[]);
                let ago = human(SECOND * latest.age(look.now).as_secs().try_into().unwrap_or(0));
                Verdict::ok(format!("{name} was verified {ago} ago and {message}"))
            }
            (_, Some(verdict)) => verdict,
            (_, None) => Verdict::pending(format!("verifying {}", quote(&newest.name, &[]))),
        }
    }
}

fn file_name(name: &str) -> String {
    format!("backup-{name}")
}
