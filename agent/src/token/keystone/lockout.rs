//! Keeps a wrong password from locking its account.
//!
//! Keystone counts failures from every host together, and a common setting locks after six. So one
//! login of an identity runs at a time, and each first looks up what the ones before it have learned.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ring::digest::{SHA256, digest};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};

use super::refusals::{Fingerprint, Moment, Refusals};
use crate::duration::SECOND;
use crate::host::lock;
use crate::host::store::{Store, private_dir};
use crate::remote::http;

/// The login ahead ends within this. Any longer, and its process is stopped, or the queue is long.
const LOCK_TIMEOUT: Duration = http::TIMEOUT.saturating_add(SECOND);
const LOCK_POLL: Duration = Duration::from_millis(50);

/// With a password that worked last time, a hung state_dir must not delay the next token.
const SHORT_TIMEOUT: Duration = Duration::from_millis(250);

/// What the sections of this process share, by login.
static SHARED: Mutex<BTreeMap<String, Arc<Shared>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Shared {
    lock: Arc<tokio::sync::Mutex<()>>,
    memory: Mutex<StoredRefusals>,
}

#[derive(Default)]
struct StoredRefusals {
    refusals: Refusals,
    /// The store could not take the last change, so what it holds is older.
    is_unsaved: bool,
    accepted: Option<Fingerprint>,
}

/// The guard of one identity's password.
pub struct Lockout {
    name: String,
    fingerprint: Fingerprint,
    lock_path: PathBuf,
    store: Store,
    shared: Arc<Shared>,
}

/// Holds off other logins until it is dropped.
#[derive(Default)]
pub struct LockGuard {
    among_processes: Option<File>,
    among_sections: Option<OwnedMutexGuard<()>>,
}

impl Lockout {
    pub fn new(identity: &str, password: &str, runtime_dir: &Path, store: Store) -> Self {
        let name = format!("refused-{:016x}", u64::from_be_bytes(hash_prefix(identity)));
        Self {
            fingerprint: Fingerprint::from_be_bytes(hash_prefix(&format!("{identity}\n{password}"))),
            lock_path: private_dir(runtime_dir).join(format!("{name}.lock")),
            shared: lock(&SHARED).entry(name.clone()).or_default().clone(),
            name,
            store,
        }
    }

    /// Waits for the logins ahead, and learns how they went.
    pub async fn lock(&self) -> LockGuard {
        let mut guard = LockGuard::default();
        let queue = async {
            guard.among_sections = Some(self.shared.lock.clone().lock_owned().await);
            guard.among_processes = lock_file(&self.lock_path).await;
        };
        let _ = timeout(LOCK_TIMEOUT, queue).await;
        let has_worked = self.memory().accepted == Some(self.fingerprint);
        let limit = if has_worked { SHORT_TIMEOUT } else { LOCK_TIMEOUT };
        if let Ok(Ok(stored)) = timeout(limit, self.store.load(&self.name)).await
            && !self.memory().is_unsaved
        {
            self.memory().refusals = stored.unwrap_or_default();
        }
        guard
    }

    /// How long the password must still wait, as far as this process knows.
    pub fn wait(&self) -> Duration {
        self.memory().refusals.wait(self.fingerprint, &Moment::now())
    }

    pub async fn note_refused(&self) {
        self.memory().accepted = None;
        self.memory().refusals.add(self.fingerprint, Moment::now());
        self.save().await;
    }

    pub async fn note_accepted(&self) {
        self.memory().accepted = Some(self.fingerprint);
        if self.memory().refusals.forget(self.fingerprint) {
            self.save().await;
        }
    }

    async fn save(&self) {
        let refusals = self.memory().refusals.clone();
        let saved = self.store.save(&self.name, &refusals).await;
        if let Err(error) = &saved {
            tracing::warn!("the wait after a refused password will not outlast this process: {error}");
        }
        self.memory().is_unsaved = saved.is_err();
    }

    fn memory(&self) -> MutexGuard<'_, StoredRefusals> {
        lock(&self.shared.memory)
    }
}

/// `None` where the file cannot be made, as for a `check` by another user.
async fn lock_file(path: &Path) -> Option<File> {
    let file = File::options().create(true).append(true).open(path).ok()?;
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        sleep(LOCK_POLL).await;
    }
    Some(file)
}

fn hash_prefix<const N: usize>(text: &str) -> [u8; N] {
    let hash = digest(&SHA256, text.as_bytes());
    std::array::from_fn(|at| hash.as_ref()[at])
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::watch::Config;

    fn store_in(dir: &Path) -> Store {
        Store::new(&Config::parse(&dir.join("c.toml"), "runtime_dir = 'run'\nstate_dir = 'state'").unwrap())
    }

    #[tokio::test]
    async fn the_wait_is_shared_even_when_nothing_can_be_written() {
        let dir = tempfile::tempdir().unwrap();
        for name in ["run", "state"] {
            fs::write(dir.path().join(name), "in the way").unwrap();
        }
        let lockout =
            |password| Lockout::new("unwritable", password, &dir.path().join("run"), store_in(dir.path()));
        lockout("wrong").note_refused().await;
        for (password, waits) in [("wrong", true), ("other", false)] {
            let lockout = lockout(password);
            let _guard = lockout.lock().await;
            assert_eq!(!lockout.wait().is_zero(), waits);
        }
    }

    #[tokio::test]
    async fn a_hung_state_directory_stops_no_login() {
        let dir = tempfile::tempdir().unwrap();
        let (store, state) = (store_in(dir.path()), dir.path().join("state"));
        fs::create_dir_all(private_dir(&dir.path().join("run"))).unwrap();
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::spawn(crate::host::blocking::unblock_alone(format!("read {state:?}"), move || held.recv()));
        tokio::task::yield_now().await;
        let is_hung = store.load::<u8>("other").await.is_err();

        let lockout = Lockout::new("hung", "right", &dir.path().join("run"), store);
        let guard = lockout.lock().await;
        drop(release);
        assert!(is_hung && guard.among_processes.is_some() && lockout.wait().is_zero());
    }
}
