//! Takes runtime_dir for this agent alone.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::host::disk::paths::is_in_memory;
use crate::host::store::{make_private_dir, private_dir};

/// Refuses a runtime_dir that would put tokens on a disk.
pub fn check_medium(config: &Config) -> Result<(), String> {
    if config.allow_disk || is_in_memory(&config.runtime_dir) {
        return Ok(());
    }
    Err(format!(
        "runtime_dir {} is not on tmpfs, so tokens would reach a disk; move it, or set allow_disk = true",
        config.runtime_dir.display()
    ))
}

pub struct Claim {
    lock: File,
    pub path: PathBuf,
}

impl Claim {
    pub fn take(runtime_dir: &Path) -> Result<Self, String> {
        let (dir, shown) = (private_dir(runtime_dir), runtime_dir.display());
        let path = dir.join("agent.lock");
        let lock = prepare(runtime_dir, &dir).and_then(|()| File::create(&path));
        let lock = lock.map_err(|error| format!("cannot use runtime_dir {shown}: {error}"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { lock, path }),
            Err(TryLockError::WouldBlock) => {
                Err(format!("another agent is already running on runtime_dir {shown}"))
            }
            Err(TryLockError::Error(error)) => Err(format!("cannot lock {}: {error}", path.display())),
        }
    }

    /// False once the directory has been deleted under us.
    pub fn holds(&self) -> bool {
        self.lock.metadata().is_ok_and(|metadata| metadata.nlink() > 0) && self.path.exists()
    }
}

/// Whoever owns either directory could swap what is in it.
fn prepare(runtime_dir: &Path, private: &Path) -> io::Result<()> {
    make_private_dir(private)?;
    let (us, outer, inner) =
        (nix::unistd::geteuid().as_raw(), runtime_dir.metadata()?, private.symlink_metadata()?);
    if ![0, us].contains(&outer.uid()) || inner.uid() != us || !inner.is_dir() {
        return Err(io::Error::other("it, or private/ in it, belongs to another user"));
    }
    fs::set_permissions(private, Permissions::from_mode(0o700))
}
