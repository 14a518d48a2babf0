//! Keeps files as they should be: whole, with their owner and mode, and proven by reading back.
//!
//! Everything here blocks. Outside runtime_dir, call it through [`super::blocking`].

mod dir;
mod protected;
#[cfg(test)]
mod tests;
mod write_lock;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub use dir::{Dir, Place};
pub use protected::{Protected, is_reserved, places_on_the_way};
use write_lock::WriteLock;

use crate::config::Access;

#[derive(Debug, thiserror::Error)]
#[error("cannot publish {}: {cause}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub cause: io::Error,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    AlreadyRight,
    Written,
}

/// Makes `path` hold `content`. Directories are made only below `runtime_dir`.
pub fn ensure(runtime_dir: &Path, path: &Path, content: &[u8], access: Access) -> Result<Outcome, Error> {
    let attempt = || {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
        let dir = match parent.strip_prefix(runtime_dir) {
            Ok(below) => Dir::make(runtime_dir, below)?,
            Err(_) => Dir::open(parent)?,
        };
        let _lock = WriteLock::acquire(Place::new(&dir.metadata()?, name));
        if dir.holds(name, content, access) {
            return Ok(Outcome::AlreadyRight);
        }
        if path.starts_with(runtime_dir) {
            // A container runtime makes an empty directory where it finds no file to mount.
            let _ = dir.remove_empty_dir(name);
        }
        // One fixed name, so that being killed halfway never leaves more than one draft.
        let draft = OsString::from_iter([".".as_ref(), name, ".hostkeel".as_ref()]);
        dir.replace(name, &draft, content, access)?;
        let differs = || io::Error::other("it reads back differently; does something else write to it?");
        dir.holds(name, content, access).then_some(Outcome::Written).ok_or_else(differs)
    };
    // Whoever deletes a file or its directory may do so again while it is being put back.
    attempt()
        .or_else(|_| attempt())
        .or_else(|_| attempt())
        .map_err(|cause| Error { path: path.into(), cause })
}

/// Whether `path` is as [`ensure`] would leave it. Changes nothing.
pub fn is_right(path: &Path, content: &[u8], access: Access) -> bool {
    let place = path.parent().zip(path.file_name());
    place.is_some_and(|(parent, name)| Dir::open(parent).is_ok_and(|dir| dir.holds(name, content, access)))
}
