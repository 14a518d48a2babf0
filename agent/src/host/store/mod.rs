//! Small facts that outlive the process. Nothing here may be a secret.

mod files;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use files::read_if_there;
pub use files::{
    decode, encode, make_private_dir, private_dir, remove_if_there, sweep_drafts, write_private,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};

use super::blocking::unblock_alone;
use super::clock::boot_id;
use crate::config::Settings;
use crate::duration::SECOND;

const DISK_TIMEOUT: Duration = Duration::from_secs(2);

/// One JSON file for each name, in state_dir. Each is written to runtime_dir first, and stays there until the
/// disk has it. So every `private/*.json` in runtime_dir is a fact that is not on the disk yet.
#[derive(Clone)]
pub struct Store {
    disk: PathBuf,
    memory: PathBuf,
    /// Signals that [`Self::flush`] has work.
    pub has_unsaved: Arc<Notify>,
    /// The files that could not be understood, until they are replaced or deleted.
    pub damaged: watch::Sender<BTreeSet<PathBuf>>,
}

impl Store {
    pub fn new(config: &Settings) -> Self {
        Self {
            disk: config.state_dir.clone(),
            memory: private_dir(&config.runtime_dir),
            has_unsaved: Arc::default(),
            damaged: watch::Sender::default(),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.disk
    }

    /// The error's kind is `InvalidData` if the file is damaged, or from a later release.
    pub async fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        let [memory, disk] = self.paths(name);
        let (path, bytes) = match read_if_there(&memory) {
            Ok(None) => {
                (disk.clone(), self.on_disk("read", DISK_TIMEOUT, move || read_if_there(&disk)).await)
            }
            other => (memory, other),
        };
        let loaded = bytes.and_then(|bytes| bytes.map(|bytes| decode(&path, &bytes)).transpose());
        match &loaded {
            Ok(_) => self.note_repaired(name),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.damaged.send_if_modified(|damaged| damaged.insert(path));
            }
            Err(_) => {}
        }
        loaded
    }

    /// Succeeds once the fact is on the disk or, if the disk fails, in runtime_dir.
    pub async fn save<T: Serialize>(&self, name: &str, data: &T) -> io::Result<()> {
        let ([memory, disk], bytes) = (self.paths(name), encode(data)?);
        let is_in_memory = write_private(&memory, &bytes).is_ok();
        let write = move || {
            let _lock = lock_dir(disk.parent().unwrap_or(&disk))?;
            write_private(&disk, &bytes)?;
            if is_in_memory { remove_if_same(&memory, &bytes) } else { remove_if_there(&memory) }
        };
        if let Err(error) = self.on_disk("write", DISK_TIMEOUT, write).await {
            if !is_in_memory {
                return Err(error);
            }
            self.has_unsaved.notify_one();
        }
        self.note_repaired(name);
        Ok(())
    }

    /// For the daemon: like [`Self::save`], but it does not wait for the disk if runtime_dir has room.
    pub async fn save_soon<T: Serialize>(&self, name: &str, data: &T) -> io::Result<()> {
        if write_private(&self.paths(name)[0], &encode(data)?).is_err() {
            return self.save(name, data).await;
        }
        self.has_unsaved.notify_one();
        self.note_repaired(name);
        Ok(())
    }

    /// Moves every fact that is still in runtime_dir to the disk.
    pub async fn flush(&self) -> io::Result<()> {
        let entries = self.memory.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "json")) {
            let (dir, name, memory) = (self.disk.clone(), entry.file_name(), entry.path());
            let write = move || {
                let _lock = lock_dir(&dir)?;
                let Some(bytes) = read_if_there(&memory)? else { return Ok(()) };
                write_private(&dir.join(name), &bytes)?;
                remove_if_same(&memory, &bytes)
            };
            self.on_disk("write", 15 * SECOND, write).await?;
        }
        Ok(())
    }

    /// Keeps `data` across a restart of the agent, but not across a reboot. Losing it does no harm.
    pub fn save_for_boot<T: Serialize>(&self, name: &str, data: &T) {
        let path = self.memory.join(format!("{name}.boot"));
        if let Err(error) = encode(&(boot_id(), data)).and_then(|bytes| write_private(&path, &bytes)) {
            tracing::debug!("cannot write {error}");
        }
    }

    pub fn load_for_boot<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let path = self.memory.join(format!("{name}.boot"));
        let (boot, data): (String, T) = decode(&path, &read_if_there(&path).ok()??).ok()?;
        // With `allow_disk`, runtime_dir may outlive a reboot.
        (boot == boot_id()).then_some(data)
    }

    /// Like [`Self::load`], for a fact that must hold while the disk fails: it then gives the fact as it was last
    /// read or written since the boot, if there was one.
    pub async fn load_or_recall<T: Serialize + DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        let loaded = self.load::<T>(name).await;
        let copy = self.load_for_boot::<Option<T>>(name).flatten();
        match loaded {
            Ok(fact) => {
                if encode(&fact)? != encode(&copy)? {
                    self.save_for_boot(name, &fact);
                }
                Ok(fact)
            }
            Err(error) if error.kind() != io::ErrorKind::InvalidData && copy.is_some() => Ok(copy),
            Err(error) => Err(error),
        }
    }

    /// Saves a fact for [`Self::load_or_recall`].
    pub async fn save_to_recall<T: Serialize>(&self, name: &str, data: &T) -> io::Result<()> {
        self.save(name, data).await?;
        self.save_for_boot(name, data);
        Ok(())
    }

    fn paths(&self, name: &str) -> [PathBuf; 2] {
        [&self.memory, &self.disk].map(|dir| dir.join(format!("{name}.json")))
    }

    fn note_repaired(&self, name: &str) {
        let [memory, disk] = self.paths(name);
        self.damaged.send_if_modified(|damaged| damaged.remove(&memory) | damaged.remove(&disk));
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        action: &str,
        limit: Duration,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let job = unblock_alone(format!("{action} {:?}", self.disk), work);
        let hung =
            |_| io::Error::new(io::ErrorKind::TimedOut, format!("{} does not answer", self.disk.display()));
        tokio::time::timeout(limit, job).await.map_err(hung)?
    }
}

/// Keeps the daemon from writing an old fact over the one that a command has just written.
fn lock_dir(dir: &Path) -> io::Result<File> {
    let open = make_private_dir(dir).and_then(|()| File::open(dir));
    let lock = open.map_err(|cause| io::Error::new(cause.kind(), format!("{}: {cause}", dir.display())))?;
    // Some network filesystems have no locks.
    let _ = lock.lock();
    Ok(lock)
}

fn remove_if_same(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if read_if_there(path)?.is_some_and(|now| now == bytes) { remove_if_there(path) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_fact_is_recalled_while_the_disk_fails_but_not_once_it_is_ended_or_damaged() {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let config = crate::watch::Config::parse(
            &dir.path().join("c.toml"),
            "runtime_dir = 'run'\nstate_dir = 'state'",
        );
        let (store, file) = (Store::new(&config.unwrap()), dir.path().join("state/n.json"));
        let recall = async || store.load_or_recall::<Option<u32>>("n").await.map(Option::flatten).ok();
        for (fact, recalled) in [(Some(1), Some(Some(1))), (None, None)] {
            store.save_to_recall("n", &fact).await.unwrap();
            fs::remove_file(&file).unwrap();
            fs::create_dir(&file).unwrap();
            assert_eq!(recall().await, recalled);
            fs::remove_dir(&file).unwrap();
        }
        store.save_to_recall("n", &1).await.unwrap();
        fs::write(&file, "{").unwrap();
        assert_eq!(recall().await, None);
    }

    #[tokio::test]
    async fn a_fact_is_kept_while_the_state_directory_is_unwritable_and_reaches_it_later() {
        // A busy disk could take longer than the store waits.
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let config = crate::watch::Config::parse(
            &dir.path().join("c.toml"),
            "runtime_dir = 'run'\nstate_dir = 'state'",
        );
        let (store, state) = (Store::new(&config.unwrap()), dir.path().join("state"));
        fs::write(&state, "in the way").unwrap();
        assert_eq!(store.load::<u32>("n").await.unwrap(), None);
        store.save("n", &1).await.unwrap();
        assert_eq!(store.load("n").await.unwrap(), Some(1));
        assert!(store.flush().await.is_err());

        fs::remove_file(&state).unwrap();
        store.flush().await.unwrap();
        assert_eq!(fs::read_to_string(state.join("n.json")).unwrap(), r#"{"version":1,"data":1}"#);

        fs::write(state.join("n.json"), r#"{"version":2,"data":2}"#).unwrap();
        assert!(store.load::<u32>("n").await.unwrap_err().to_string().contains("later release"));
        assert_eq!(store.damaged.borrow().len(), 1);
        store.save("n", &2).await.unwrap();
        assert_eq!((store.load("n").await.unwrap(), store.damaged.borrow().len()), (Some(2), 0));
    }
}
