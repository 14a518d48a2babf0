//! Work inside one open directory, where no symlink is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{Mode, SFlag, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::config::Access;

const DIR_MODE: u32 = 0o755;

pub struct Dir(File);

/// A name in a directory, the same by way of any symlink or bind mount.
#[derive(Clone, PartialEq)]
pub struct Place {
    device: u64,
    dir: u64,
    name: OsString,
}

impl Place {
    pub fn new(dir: &Metadata, name: &OsStr) -> Self {
        Self { device: dir.dev(), dir: dir.ino(), name: name.into() }
    }

    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::new(&path.parent()?.metadata().ok()?, path.file_name()?))
    }
}

impl Dir {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().read(true).custom_flags(OFlag::O_DIRECTORY.bits()).open(path).map(Self)
    }

    /// Opens `root/below`, making what is missing. An existing directory keeps its inode.
    pub fn make(root: &Path, below: &Path) -> io::Result<Self> {
        let mut dir = match (Self::open(root), root.parent().zip(root.file_name())) {
            (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
                Self::make(parent, name.as_ref())?
            }
            (opened, _) => opened?,
        };
        for name in below {
            dir = dir.make_child(name)?;
        }
        Ok(dir)
    }

    fn make_child(&self, name: &OsStr) -> io::Result<Self> {
        if name == ".." {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let open = || self.open_child(name, OFlag::O_RDONLY | OFlag::O_DIRECTORY);
        let dir = open().or_else(|_| {
            // A symlink or a file may stand in the way.
            let _ = self.unlink(name);
            match mkdirat(&self.0, name, Mode::S_IRWXU) {
                Ok(()) | Err(Errno::EEXIST) => open(),
                Err(error) => Err(error.into()),
            }
        })?;
        let access = Access::own(DIR_MODE);
        if !has_access(&dir, access)? {
            set_access(&dir, access)?;
        }
        Ok(Self(dir))
    }

    pub(super) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    pub(super) fn holds(&self, name: &OsStr, content: &[u8], access: Access) -> bool {
        let compare = || {
            let stat = fstatat(&self.0, name, AtFlags::AT_SYMLINK_NOFOLLOW)?;
            if stat.st_mode & SFlag::S_IFMT.bits() != SFlag::S_IFREG.bits() {
                return Ok(false);
            }
            let (file, mut found) = (self.open_child(name, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?, Vec::new());
            (&file).take(content.len() as u64 + 1).read_to_end(&mut found)?;
            io::Result::Ok(found == content && has_access(&file, access)?)
        };
        compare().unwrap_or(false)
    }

    /// Writes `draft` and renames it to `name`. Once this returns, the file outlasts a crash.
    pub fn replace(&self, name: &OsStr, draft: &OsStr, content: &[u8], access: Access) -> io::Result<()> {
        let _ = self.unlink(draft);
        let write = || {
            let mut file = self.open_child(draft, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
            file.write_all(content)?;
            set_access(&file, access)?;
            file.sync_all()?;
            renameat(&self.0, draft, &self.0, name)?;
            // Some filesystems, such as CIFS, cannot sync a directory.
            self.0.sync_all().or_else(|error| {
                if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) }
            })
        };
        write().inspect_err(|_| drop(self.unlink(draft)))
    }

    pub(super) fn remove_empty_dir(&self, name: &OsStr) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, UnlinkatFlags::RemoveDir)?)
    }

    pub fn unlink(&self, name: &OsStr) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir)?)
    }

    fn open_child(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        Ok(openat(&self.0, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into())
    }
}

fn has_access(file: &File, access: Access) -> io::Result<bool> {
    Ok(Access::of(&file.metadata()?) == access)
}

fn set_access(file: &File, access: Access) -> io::Result<()> {
    fchown(file, Some(access.uid), Some(access.gid))?;
    file.set_permissions(Permissions::from_mode(access.mode))
}
