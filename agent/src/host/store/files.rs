//! The format of the agent's own files, and how they are written.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Access;
use crate::host::publish::Dir;
use crate::input;

const MAX_SIZE: u64 = 16 << 20;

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

pub fn encode<T: Serialize>(data: &T) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Envelope { version: VERSION, data })?)
}

pub fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> io::Result<T> {
    match serde_json::from_slice(bytes) {
        Ok(Envelope { version: VERSION, data }) => Ok(data),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("{} is damaged, or from a later release", path.display()),
        )),
    }
}

/// Replaces a file that only the agent's user may read, and makes its directory.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let write = || {
        let (dir, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
        make_private_dir(dir)?;
        let draft = Path::new(name).with_extension(format!("{}{DRAFT}", std::process::id()));
        Dir::open(dir)?.replace(name, draft.as_os_str(), bytes, Access::own(0o600))
    };
    write().map_err(|cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", path.display())))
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
        Ok(()) => {
            // The umask may have taken some of the mode away.
            fs::set_permissions(dir, Permissions::from_mode(mode))?;
            File::open(dir.join(".."))?.sync_all()
        }
        Err(_) if dir.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

pub(super) fn read_if_there(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match input::read(path, MAX_SIZE) {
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
