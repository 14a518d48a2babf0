//! An issuer's credential files, followed as they change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::issuer::{Failure, FailureKind};
use crate::host::changes::{Changes, Subscription};
use crate::host::unblock;
use crate::remote::Error;

/// A file that is written in place may be read half-way, and half a password is a failed login.
const SETTLE_TIME: Duration = Duration::from_millis(100);
const MAX_READS: usize = 5;

/// The files may lie on a disk that hangs.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads the credentials, and notes each path that they depend on. It blocks.
type Load<T> = dyn Fn(&mut Vec<PathBuf>) -> Result<T, Error> + Send + Sync;

/// What was read, and from which paths.
type Read<T> = (Result<T, Error>, Vec<PathBuf>);

pub struct CredentialFiles<T> {
    /// Absent where the config itself holds all that is needed.
    load: Option<Arc<Load<T>>>,
    /// The last that could be used.
    good: Option<T>,
    /// Why the files cannot be used as they are now.
    error: Option<Error>,
    changes: Changes,
    watched: Option<(Vec<PathBuf>, Subscription)>,
    /// A read that has not ended. While there is one, no other begins, so a hung disk costs one thread.
    reading: Option<JoinHandle<Read<T>>>,
}

impl<T: PartialEq + Hash + Send + 'static> CredentialFiles<T> {
    pub fn new(
        changes: &Changes,
        load: impl Fn(&mut Vec<PathBuf>) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { load: Some(Arc::new(load)), ..Self::without_files(changes, None) }
    }

    pub fn without_files(changes: &Changes, good: Option<T>) -> Self {
        Self { load: None, good, error: None, changes: changes.clone(), watched: None, reading: None }
    }

    pub fn credentials(&self) -> Result<&T, Failure> {
        self.good.as_ref().ok_or_else(|| match &self.error {
            Some(error @ Error::Absent(_)) => {
                let hint = "Check the paths in the config; a file is read as soon as it appears";
                Failure::new(FailureKind::Absent, error, hint)
            }
            Some(error) => Failure::new(
                FailureKind::Other,
                error,
                "Fix the credentials; `hostkeel validate` checks them",
            ),
            None => {
                let hint = "Look for a hung disk in `journalctl -k`";
                Failure::new(FailureKind::Other, "the credentials' disk does not answer", hint)
            }
        })
    }

    /// 16 bits of a hash, too few to confirm a guess. Another Rust release may hash differently, which costs
    /// one login after an upgrade.
    pub fn fingerprint(&self) -> Option<u16> {
        let mut hasher = DefaultHasher::new();
        self.load.as_ref().and(self.good.as_ref())?.hash(&mut hasher);
        Some(hasher.finish() as u16)
    }

    pub fn error(&self) -> Option<String> {
        self.error.as_ref().map(ToString::to_string)
    }

    /// Resolves when the files may have changed. Cancel-safe.
    pub async fn changed(&self) {
        match &self.watched {
            Some((_, subscription)) => subscription.changed().await,
            None => std::future::pending().await,
        }
    }

    /// True if there are new credentials.
    pub async fn reload(&mut self) -> bool {
        // Do not wait again for a read that has timed out.
        let limit = if self.reading.is_some() { Duration::ZERO } else { READ_TIMEOUT };
        let Some(mut read) = self.read(limit).await else { return false };
        let is_first = self.good.is_none() && self.error.is_none();
        let mut is_settled =
            is_first || is_same(self.error.as_ref().map_or(Ok(self.good.as_ref()), Err), &read);
        for _ in 1..MAX_READS {
            if is_settled {
                break;
            }
            sleep(SETTLE_TIME).await;
            let Some(later) = self.read(READ_TIMEOUT).await else { break };
            is_settled = is_same(read.as_ref().map(Some), &later);
            read = later;
        }
        self.error = read.as_ref().err().cloned();
        read.is_ok_and(|read| self.good.replace(read) != self.good)
    }

    async fn read(&mut self, limit: Duration) -> Option<Result<T, Error>> {
        let (load, mut paths) = (self.load.clone()?, Vec::new());
        let reading =
            self.reading.get_or_insert_with(|| tokio::spawn(unblock(move || (load(&mut paths), paths))));
        let (read, paths) =
            timeout(limit, reading).await.ok()?.expect("reading the credentials has panicked");
        self.reading = None;
        if self.watched.as_ref().is_none_or(|(watched, _)| *watched != paths) {
            self.watched = Some((paths.clone(), self.changes.watch(paths)));
        }
        Some(read)
    }
}

fn is_same<T: PartialEq>(earlier: Result<Option<&T>, &Error>, later: &Result<T, Error>) -> bool {
    earlier.map_err(ToString::to_string) == later.as_ref().map(Some).map_err(ToString::to_string)
}
