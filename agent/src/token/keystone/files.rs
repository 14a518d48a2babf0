//! The credential files, followed as they change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::host::changes::{Changes, Subscription};
use crate::host::unblock;
use crate::remote::openstack::credentials::{self, Credentials};
use crate::{input, remote};

/// A file that is written in place may be read half-way, and half a password is a failed login.
const SETTLE: Duration = Duration::from_millis(100);
const MOST_READS: usize = 5;

pub struct Files {
    config: crate::token::config::Keystone,
    /// The last that could be used.
    good: Option<Usable>,
    /// Why the files cannot be used as they are now.
    trouble: Option<remote::Error>,
    changes: Changes,
    watched: Option<(Vec<PathBuf>, Subscription)>,
    /// Held while a thread reads, so that a hung disk costs one thread and one delay.
    reading: Arc<Mutex<()>>,
}

#[derive(PartialEq)]
struct Usable {
    credentials: Credentials,
    /// A hash of the certificates, since the credentials hold only their paths.
    certificates: u64,
}

impl Files {
    pub fn new(config: crate::token::config::Keystone, changes: Changes) -> Self {
        Self { config, good: None, trouble: None, changes, watched: None, reading: Arc::default() }
    }

    pub fn credentials(&self) -> Option<&Credentials> {
        self.good.as_ref().map(|good| &good.credentials)
    }

    /// Another Rust release may hash differently, which costs one login after an upgrade.
    pub fn proof_mark(&self) -> Option<u16> {
        let (good, mut hasher) = (self.good.as_ref()?, DefaultHasher::new());
        (good.credentials.secret.expose(), good.certificates).hash(&mut hasher);
        Some(hasher.finish() as u16)
    }

    pub fn trouble(&self) -> Option<&remote::Error> {
        self.trouble.as_ref()
    }

    pub async fn disturbed(&self) {
        match &self.watched {
            Some((_, subscription)) => subscription.changed().await,
            None => std::future::pending().await,
        }
    }

    /// True if there are new credentials. Cancel-safe.
    pub async fn reload(&mut self) -> bool {
        if self.reading.try_lock().is_err() {
            return false;
        }
        let mut read = self.read().await;
        let is_first = self.good.is_none() && self.trouble.is_none();
        let present = self.trouble.as_ref().map_or(Ok(self.good.as_ref()), Err);
        let mut is_settled = is_first || is_same(present, &read);
        for _ in 1..MOST_READS {
            if is_settled {
                break;
            }
            sleep(SETTLE).await;
            let earlier = std::mem::replace(&mut read, self.read().await);
            is_settled = is_same(earlier.as_ref().map(Some), &read);
        }
        self.trouble = read.as_ref().err().cloned();
        read.is_ok_and(|read| self.good.replace(read) != self.good)
    }

    async fn read(&mut self) -> Result<Usable, remote::Error> {
        let (config, turn) = (self.config.clone(), self.reading.clone().lock_owned().await);
        let (read, paths) = unblock(move || (read_blocking(&config), turn).0).await;
        if self.watched.as_ref().is_none_or(|(watched, _)| *watched != paths) {
            self.watched = Some((paths.clone(), self.changes.watch(paths)));
        }
        read
    }
}

fn read_blocking(config: &crate::token::config::Keystone) -> (Result<Usable, remote::Error>, Vec<PathBuf>) {
    let mut paths = Vec::new();
    let read = credentials::load_noting_files(config, &mut paths).map(|credentials| {
        let mut hasher = DefaultHasher::new();
        for path in credentials.tls.files() {
            input::read(&path, input::FILE_LIMIT).ok().hash(&mut hasher);
        }
        Usable { credentials, certificates: hasher.finish() }
    });
    (read, paths)
}

fn is_same(earlier: Result<Option<&Usable>, &remote::Error>, later: &Result<Usable, remote::Error>) -> bool {
    earlier.map_err(ToString::to_string) == later.as_ref().map(Some).map_err(ToString::to_string)
}
