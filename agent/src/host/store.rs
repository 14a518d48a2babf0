//! Small facts that outlive the process. Nothing here may be a secret.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::unblock;
use crate::config::Settings;
use crate::duration::SECOND;
use crate::input;

const VERSION: u32 = 1;

/// A draft is named `NAME.PID.hostkeel-draft`, since a command may write beside the agent.
const DRAFT: &str = ".hostkeel-draft";

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    data: T,
}

/// The part of runtime_dir that only the agent's user may enter.
pub fn private_dir(runtime_dir: &Path) -> PathBuf {
    runtime_dir.join("private")
}

/// One JSON file for each name, in state_dir. While that is unwritable, runtime_dir stands in.
#[derive(Clone)]
pub struct Store {
    disk: PathBuf,
    stand_in: PathBuf,
    /// Lets a hung disk cost one thread, not one for each call.
    disk_turn: Arc<Mutex<()>>,
}

impl Store {
    pub fn new(config: &Settings) -> Self {
        Self {
            disk: config.state_dir.clone(),
            stand_in: private_dir(&config.runtime_dir),
            disk_turn: Arc::default(),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.disk
    }

    pub async fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        let [stand_in, disk] = self.paths(name);
        let (path, bytes) = match read_if_there(&stand_in)? {
            Some(bytes) => (stand_in, Some(bytes)),
            None => (disk.clone(), self.on_disk(move || read_if_there(&disk)).await?),
        };
        bytes.map(|bytes| decode(&path, &bytes)).transpose()
    }

    pub async fn save<T: Serialize>(&self, name: &str, data: &T) -> io::Result<()> {
        let [stand_in, disk] = self.paths(name);
        let bytes = encode(data)?;
        // The stand-in comes first, so that the fact holds even if the disk hangs.
        let stood_in = write_private(&stand_in, &bytes);
        match self.on_disk(move || write_private(&disk, &bytes)).await {
            Ok(()) => remove_if_there(&stand_in).or_else(|error| stood_in.map_or(Ok(()), |()| Err(error))),
            Err(error) => stood_in.map_err(|_| error),
        }
    }

    fn paths(&self, name: &str) -> [PathBuf; 2] {
        [&self.stand_in, &self.disk].map(|dir| dir.join(format!("{name}.json")))
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let in_turn = async {
            let turn = self.disk_turn.clone().lock_owned().await;
            unblock(move || (work(), turn).0).await
        };
        let hung = |_| io::Error::other(format!("{} does not answer", self.disk.display()));
        tokio::time::timeout(2 * SECOND, in_turn).await.map_err(hung)?
    }
}

pub fn encode<T: Serialize>(data: &T) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Envelope { version: VERSION, data })?)
}

pub fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> io::Result<T> {
    match serde_json::from_slice(bytes) {
        Ok(Envelope { version: VERSION, data }) => Ok(data),
        _ => Err(io::Error::other(format!("{} is damaged, or from a later release", path.display()))),
    }
}

/// Replaces a file that only the agent's user may read, and makes its directory.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let write = || {
        make_private_dir(path.parent().unwrap_or(path))?;
        let draft = path.with_extension(format!("{}{DRAFT}", std::process::id()));
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        let done =
            file.write_all(bytes).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path));
        done.inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    write().map_err(|cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display())))
}

/// Deletes the drafts of processes that were killed as they wrote. One may hold a token.
pub fn sweep_drafts(dir: &Path) {
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let writer = name.to_str().and_then(|name| name.strip_suffix(DRAFT)?.rsplit('.').next());
        if writer.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Any parents that it makes are open to all: one of them may be runtime_dir.
pub fn make_private_dir(dir: &Path) -> io::Result<()> {
    make_dir(dir, 0o700)
}

fn make_dir(dir: &Path, mode: u32) -> io::Result<()> {
    if let Some(parent) = dir.parent().filter(|parent| !parent.exists()) {
        make_dir(parent, 0o755)?;
    }
    match DirBuilder::new().mode(mode).create(dir) {
        // The umask may have taken some of the mode away.
        Ok(()) => fs::set_permissions(dir, Permissions::from_mode(mode)),
        Err(_) if dir.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

fn read_if_there(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match input::read(path, input::FILE_LIMIT) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.is_absent() || error.cause.kind() == io::ErrorKind::NotADirectory => Ok(None),
        Err(error) => Err(io::Error::new(error.cause.kind(), error)),
    }
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_in(dir: &Path) -> Store {
        Store::new(
            &crate::watch::Config::parse(&dir.join("c.toml"), "runtime_dir = 'run'\nstate_dir = 'state'")
                .unwrap(),
        )
    }

    #[tokio::test]
    async fn a_fact_is_kept_while_the_state_directory_is_unwritable() {
        // A busy disk could take longer than the store waits.
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let (store, state) = (store_in(dir.path()), dir.path().join("state"));
        fs::write(&state, "in the way").unwrap();
        assert_eq!(store.load::<u32>("n").await.unwrap(), None);
        store.save("n", &1).await.unwrap();
        assert_eq!(store.load("n").await.unwrap(), Some(1));

        fs::remove_file(&state).unwrap();
        store.save("n", &2).await.unwrap();
        assert_eq!(store.load("n").await.unwrap(), Some(2));
        assert_eq!(fs::read_to_string(state.join("n.json")).unwrap(), r#"{"version":1,"data":2}"#);

        fs::write(state.join("n.json"), r#"{"version":2,"data":2}"#).unwrap();
        assert!(store.load::<u32>("n").await.unwrap_err().to_string().contains("later release"));
    }

    #[test]
    fn only_the_drafts_of_dead_processes_are_swept() {
        let dir = tempfile::tempdir().unwrap();
        let own = format!("n.{}{DRAFT}", std::process::id());
        for (name, stays) in [("n.json", true), (&own, true), (&format!("n.99999999{DRAFT}"), false)] {
            fs::write(dir.path().join(name), "").unwrap();
            sweep_drafts(dir.path());
            assert_eq!(dir.path().join(name).exists(), stays, "{name}");
        }
    }
}
