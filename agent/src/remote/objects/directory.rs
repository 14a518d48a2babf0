//! A local directory as a store.

use std::fs::{self, DirEntry, File, ReadDir};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::libc;

use super::{Object, PAGE_SIZE};
use crate::duration::{SECOND, human};
use crate::host::blocking::PeriodicJob;
use crate::host::writers::has_writer;
use crate::input;
use crate::remote::Error;

/// Each level holds a descriptor open. Deeper folders are passed over.
const MAX_DEPTH: usize = 32;

/// A disk that takes longer over one step hangs.
const DISK_TIMEOUT: Duration = Duration::from_secs(5);

/// Does `work` on another thread, and gives up if the disk under `path` hangs.
pub async fn on_disk<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    let hung = || Error::Failed(format!("{} did not answer within {}", path.display(), human(DISK_TIMEOUT)));
    PeriodicJob::new(DISK_TIMEOUT).run_on(path, work).await.ok_or_else(hung)
}

pub async fn first_bytes(path: PathBuf, length: usize) -> Result<Vec<u8>, Error> {
    let owned = path.clone();
    let read = move || {
        let file = File::open(owned)?;
        let mut bytes = Vec::new();
        (&file).take(length as u64).read_to_end(&mut bytes)?;
        // A writer may reserve its space first.
        if bytes.iter().all(|&byte| byte == 0) && has_writer(&file) {
            return Err(io::Error::other("it is still being written"));
        }
        Ok(bytes)
    };
    let bytes = on_disk(&path, read).await?;
    Ok(bytes.map_err(|cause| input::Error { path, cause })?)
}

pub async fn visit(root: &Path, folder: &str, mut visitor: impl FnMut(&Object)) -> Result<(), Error> {
    let (start, folder) = (root.to_owned(), folder.to_owned());
    let mut walk = on_disk(root, move || Walk::start(start, &folder)).await??;
    while !walk.open.is_empty() {
        let page;
        (page, walk) = on_disk(root, move || (walk.page(), walk)).await?;
        page?.iter().for_each(&mut visitor);
    }
    Ok(())
}

struct Walk {
    root: PathBuf,
    /// From the first directory down to the one being read.
    open: Vec<ReadDir>,
}

impl Walk {
    fn start(root: PathBuf, folder: &str) -> Result<Self, input::Error> {
        // An absent folder is an empty one, as in any store, but the store itself must be there.
        fs::read_dir(&root).map_err(|cause| input::Error { path: root.clone(), cause })?;
        let path = root.join(folder);
        let first = unless_gone(fs::read_dir(&path)).map_err(|cause| input::Error { path, cause })?;
        Ok(Self { root, open: first.into_iter().collect() })
    }

    fn page(&mut self) -> Result<Vec<Object>, input::Error> {
        let mut objects = Vec::new();
        // A page ends early on a slow disk, so that it does not pass for a hung one.
        let started = Instant::now();
        while objects.len() < PAGE_SIZE
            && started.elapsed() < SECOND
            && let Some(directory) = self.open.last_mut()
        {
            let Some(entry) = directory.next() else {
                self.open.pop();
                continue;
            };
            let entry = entry.map_err(|cause| input::Error { path: self.root.clone(), cause })?;
            let found = unless_gone(self.enter(&entry))
                .map_err(|cause| input::Error { path: entry.path(), cause })?;
            objects.extend(found.flatten());
        }
        Ok(objects)
    }

    /// A link to a file counts as that file. A link to a directory is not followed, so there is no loop.
    fn enter(&mut self, entry: &DirEntry) -> io::Result<Option<Object>> {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            // Only root may read what fsck has found, and none of it is a backup.
            if entry.file_name() != "lost+found" && self.open.len() < MAX_DEPTH {
                self.open.push(fs::read_dir(path)?);
            }
            return Ok(None);
        }
        let metadata = fs::metadata(&path)?;
        let name = path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy().into_owned();
        let object = Object::new(name, metadata.len(), metadata.modified()?.try_into().ok());
        // A copying tool can set the time of modification, but not this one.
        let version =
            Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).unwrap_or(object.version);
        Ok(metadata.is_file().then_some(Object { version, ..object }))
    }
}

/// Old backups are deleted while we look, a link may lead nowhere or to itself, and a path may be too long.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                || matches!(error.raw_os_error(), Some(libc::ELOOP | libc::ENAMETOOLONG)) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    async fn names(root: &Path, folder: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        visit(root, folder, |object| names.push(object.name.clone())).await?;
        names.sort();
        Ok(names)
    }

    #[tokio::test]
    async fn every_file_is_seen_once_whatever_links_there_are() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path();
        fs::create_dir_all(root.join("a/b")).unwrap();
        fs::write(root.join("a/b/c"), "x").unwrap();
        for (link, target) in [
            ("latest", "a/b/c"),
            ("up", "."),
            ("self", "self"),
            ("dangling", "gone"),
            ("below-a-file", "a/b/c/d"),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        assert_eq!(names(root, "").await.unwrap(), ["a/b/c", "latest"]);
        assert_eq!(names(root, "a/").await.unwrap(), ["a/b/c"]);
        for number in 0..PAGE_SIZE {
            fs::write(root.join(format!("a/{number}")), "").unwrap();
        }
        assert_eq!(names(root, "").await.unwrap().len(), PAGE_SIZE + 2);
    }

    #[tokio::test]
    async fn an_absent_folder_is_empty_and_a_very_deep_one_is_passed_over() {
        let dir = tempfile::tempdir().unwrap();
        assert!(names(dir.path(), "control/").await.unwrap().is_empty());
        assert!(matches!(names(&dir.path().join("gone"), "control/").await, Err(Error::Absent(_))));
        let deep = dir.path().join("d/".repeat(MAX_DEPTH));
        fs::create_dir_all(&deep).unwrap();
        for folder in [&deep, dir.path()] {
            fs::write(folder.join("f"), "x").unwrap();
        }
        assert_eq!(names(dir.path(), "").await.unwrap(), ["f"]);
    }
}
