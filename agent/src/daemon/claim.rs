//! Takes runtime_dir for this agent alone.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use crate::host::disk::paths::is_in_memory;
use crate::host::store::{make_private_dir, private_dir};
use crate::watch::Config;

/// Refuses a runtime_dir that would put tokens on a disk.
pub fn require_tmpfs(config: &Config) -> anyhow::Result<()> {
    ensure!(
        config.allow_disk || is_in_memory(&config.runtime_dir),
        "runtime_dir {} is not on tmpfs, so tokens would reach a disk; move it, or set allow_disk = true",
        config.runtime_dir.display()
    );
    Ok(())
}

pub struct Claim {
    lock: File,
    pub path: PathBuf,
}

impl Claim {
    pub fn take(runtime_dir: &Path) -> anyhow::Result<Self> {
        let (dir, shown) = (private_dir(runtime_dir), runtime_dir.display());
        let path = dir.join("agent.lock");
        let lock = prepare(runtime_dir, &dir).and_then(|()| File::create(&path));
        let lock = lock.with_context(|| format!("cannot use runtime_dir {shown}"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { lock, path }),
            Err(TryLockError::WouldBlock) => {
                Err(anyhow!("another agent is already running on runtime_dir {shown}"))
            }
            Err(TryLockError::Error(error)) => Err(anyhow!("cannot lock {}: {error}", path.display())),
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
