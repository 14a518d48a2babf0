//! The node's files, which may lie below another root.

use std::cell::RefCell;
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::input;

/// Where the node's `path` is, as seen from here.
pub fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

pub struct Files<'a> {
    root: &'a Path,
    problems: RefCell<Vec<String>>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, problems: RefCell::default() }
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        below(self.root, path.as_ref()).exists()
    }

    pub fn first_present(&self, paths: &[&str]) -> Option<PathBuf> {
        paths.iter().find(|path| self.exists(path)).map(PathBuf::from)
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = input::read_text(&below(self.root, path.as_ref()));
        text.map_err(|error| self.unreadable(path.as_ref(), &error.cause)).ok()
    }

    /// The names in a directory, in order, without the hidden ones.
    pub fn names(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(below(self.root, directory.as_ref()));
        let entries = entries.map_err(|error| self.unreadable(directory.as_ref(), &error));
        let names =
            entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    /// `why` must not quote the file, which may hold a password.
    pub fn problem(&self, path: &Path, why: impl Display) {
        self.problems.borrow_mut().push(format!("{}: {why}", path.display()));
    }

    pub fn into_problems(self) -> Vec<String> {
        self.problems.into_inner()
    }

    fn unreadable(&self, path: &Path, error: &std::io::Error) {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => {}
            ErrorKind::PermissionDenied => self.problem(path, "permission denied; run this as root"),
            _ => self.problem(path, error),
        }
    }
}
