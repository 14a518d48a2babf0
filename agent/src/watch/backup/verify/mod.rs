//! `verify = true`: reads the newest backup now and then, while the listings go on.

mod fetch;
mod judge;
mod once;
mod results;
mod stream;
mod verification;

use std::rc::Rc;

use jiff::Timestamp;
use tokio::task::JoinSet;

use self::fetch::Finding;
pub use self::judge::Expected;
pub use self::once::{Report, read_file, verify_file, verify_store};
use self::results::{Checked, Results};
use self::stream::Reader;
pub use self::verification::Verification;
use self::verification::{Failure, Next};
use super::age;
use super::config::Backup;
use super::heads::Heads;
use super::judge::Content;
use super::snapshot::head::Head;
use super::source::Source;
use super::tally::Tally;
use crate::host::changes::Subscription;
use crate::remote::objects::Object;
use crate::watch::{Context, Driver, Mode, Stored};

pub struct Verifier {
    source: Source,
    context: Rc<Context>,
    encryption_config: Subscription,
    stored: Stored<Results>,
    /// The newest backup is to be read, whatever `verify_every` says. That is so at the start too.
    is_in_doubt: bool,
    failure: Option<Failure>,
    /// At most one read. It gives its result, and whether that is of the newest backup.
    job: JoinSet<(Checked, bool)>,
    finished: Option<(Checked, bool)>,
}

impl Verifier {
    pub fn new(config: &Backup, context: Rc<Context>, driver: &mut Driver) -> Self {
        let file = config.etcd.as_ref().and_then(|(_, etcd)| etcd.encryption_config.clone());
        let name = format!("backup-{}", driver.name());
        Self {
            source: Source::new(config, &context),
            encryption_config: context.changes.watch(file.into_iter().collect()),
            context,
            stored: driver.stored(name),
            is_in_doubt: true,
            failure: None,
            job: JoinSet::new(),
            finished: None,
        }
    }

    /// Of the backup that was verified last.
    pub fn latest_name(&self) -> Option<String> {
        self.results().latest.map(|latest| latest.name)
    }

    /// Starts the read that is due, and gives the results so far. `hostkeel check` waits for the reads.
    pub async fn look(&mut self, config: &Backup, tally: &Tally, heads: &mut Heads) -> Content {
        let snapshots = tally.snapshots();
        if snapshots.is_empty() {
            return Content::NoSnapshot;
        }
        let mut results = self.results();
        self.take_result(&mut results);
        results.follow(&snapshots);
        let mut seen = Verification {
            expected: Expected::of(config.etcd_section(), &self.context.store).await,
            snapshots,
            verified: tally.verified.clone(),
            every: config.verify_every,
            results,
            failure: self.failure.clone(),
            is_in_doubt: false,
            next_read: None,
        };
        if self.context.mode == Mode::Check {
            let mut results = seen.results.clone();
            once::complete(&mut results, &self.source, seen.at(Timestamp::now())).await;
            seen.results = results;
        } else if self.job.is_empty() {
            self.is_in_doubt = self.is_in_doubt || self.raises_doubt(config, &seen, heads).await;
            self.start_next_read(&mut seen);
        }
        seen.is_in_doubt = self.is_in_doubt;
        seen.note_good(Timestamp::now());
        self.stored.set(seen.results.clone());
        Content::Verified(seen.into())
    }

    /// Resolves when a read has ended, or the keys have changed. Cancel-safe.
    pub async fn changed(&mut self) {
        tokio::select! {
            Some(result) = self.job.join_next() => {
                self.finished = Some(result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
            }
            () = self.encryption_config.changed() => {}
        }
    }

    /// A result that is lost costs only one more download.
    fn results(&self) -> Results {
        let store = self.source.location.to_string();
        self.stored.get().ok().filter(|results| results.store == store).unwrap_or_else(|| Results::new(store))
    }

    fn take_result(&mut self, results: &mut Results) {
        match self.finished.take() {
            Some((checked, true)) if checked.is_unread() => {
                let since = self.failure.as_ref().map_or(checked.at, |failure| failure.since);
                self.failure = Some(Failure { checked, since });
            }
            Some((checked, true)) => {
                self.is_in_doubt = false;
                self.failure = None;
                results.record(checked, true);
            }
            Some((checked, false)) => results.record(checked, false),
            None => {}
        }
    }

    /// Whether a backup that is not due has come after a long gap, or looks wrong from its first bytes.
    async fn raises_doubt(&self, config: &Backup, seen: &Verification, heads: &mut Heads) -> bool {
        let newest = &seen.snapshots[0];
        if seen.results.latest.as_ref().is_none_or(|latest| latest.is_of(newest)) {
            return false;
        }
        let is_long_before =
            |earlier: &Object| age::since(earlier.modified, newest.modified) > config.max_age;
        if newest.size == 0 || seen.snapshots.get(1).is_some_and(is_long_before) {
            return true;
        }
        match heads.read(&self.source, newest).await {
            Ok(Head::Database { size }) => newest.size <= size,
            Ok(Head::Other) => false,
            Ok(Head::Junk(_) | Head::Text) | Err(_) => true,
        }
    }

    fn start_next_read(&mut self, seen: &mut Verification) {
        let now = Timestamp::now();
        if !seen.results.is_due(seen.at(now), self.is_in_doubt || self.failure.is_some()) {
            self.is_in_doubt = false;
            self.failure = None;
            seen.failure = None;
        }
        seen.is_in_doubt = self.is_in_doubt;
        match seen.next(now) {
            Next::Wait(time) => seen.next_read = Some(time),
            Next::Read(object) => {
                let source = self.source.clone();
                let is_newest = object.is_same(&seen.snapshots[0]);
                let reader = Reader { keys: seen.expected.keys().cloned(), is_paced: true };
                self.job.spawn_local(async move { (once::check(&source, &object, reader).await, is_newest) });
            }
        }
    }
}
