//! The node's files, which may lie below another root.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::host::static_pod::Folder;
use crate::input;

pub struct Files<'a> {
    root: &'a Path,
    record: RefCell<FileRecord>,
}

/// The files that a reading of the node depends on.
#[derive(Default)]
pub struct FileRecord {
    /// `DIRECTORY/*` stands for the names in a directory.
    pub looked_for: BTreeSet<PathBuf>,
    pub present: BTreeSet<PathBuf>,
    /// Those that are there and could not be used, with the reason.
    pub problems: BTreeMap<PathBuf, String>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, record: RefCell::default() }
    }

    /// Where the node's `path` is, as seen from here.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        let exists = self.locate(path.as_ref()).exists();
        self.note(path.as_ref(), exists);
        exists
    }

    /// `path` without its symlinks.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        let real = self.locate(path).canonicalize().ok()?;
        Some(Path::new("/").join(real.strip_prefix(self.root).ok()?))
    }

    pub fn first_present(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Option<PathBuf> {
        paths.into_iter().map(Into::into).find(|path| self.exists(path))
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = input::read_text(&self.locate(path.as_ref()));
        self.note(path.as_ref(), text.is_ok());
        text.map_err(|error| self.unreadable(path.as_ref(), &error.cause)).ok()
    }

    /// The files in a directory that a kubelet would read.
    pub fn manifests(&self, directory: &Path) -> Vec<PathBuf> {
        self.note(&directory.join("*"), false);
        let paths =
            Folder::paths(&self.locate(directory)).map_err(|error| self.unreadable(directory, &error));
        paths.iter().flatten().filter_map(|path| Some(directory.join(path.file_name()?.to_str()?))).collect()
    }

    /// The names in a directory, in order, without the hidden ones.
    pub fn names(&self, directory: impl AsRef<Path>) -> Vec<String> {
        self.note(&directory.as_ref().join("*"), false);
        let entries = fs::read_dir(self.locate(directory.as_ref()));
        let entries = entries.map_err(|error| self.unreadable(directory.as_ref(), &error));
        let names =
            entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    /// `why` must not quote the file, which may hold a password.
    pub fn problem(&self, path: &Path, why: impl Display) {
        self.record.borrow_mut().problems.insert(path.into(), why.to_string());
    }

    pub fn into_record(self) -> FileRecord {
        self.record.into_inner()
    }

    fn note(&self, path: &Path, is_present: bool) {
        let mut record = self.record.borrow_mut();
        record.looked_for.insert(path.into());
        record.present.extend(is_present.then(|| path.into()));
    }

    fn unreadable(&self, path: &Path, error: &std::io::Error) {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => {}
            ErrorKind::PermissionDenied => self.problem(path, "permission denied; run this as root"),
            _ => self.problem(path, error),
        }
    }
}
