//! The node's files, which may lie below another root.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::input;

pub struct Files<'a> {
    root: &'a Path,
    problems: RefCell<BTreeSet<String>>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, problems: RefCell::default() }
    }

    /// Where the node's `path` is, as seen from here.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.locate(path.as_ref()).exists()
    }

    pub fn first_present(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Option<PathBuf> {
        paths.into_iter().map(Into::into).find(|path| self.exists(path))
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = input::read_text(&self.locate(path.as_ref()));
        text.map_err(|error| self.unreadable(path.as_ref(), &error.cause)).ok()
    }

    /// The words of a unit or a file of variables, without quotes and comments.
    pub fn words(&self, path: impl AsRef<Path>) -> Vec<String> {
        let text = self.text(path).unwrap_or_default();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let pieces = lines.flat_map(|line| line.split(['\'', '"']).enumerate());
        // A quoted value, such as a cron schedule, stays whole. A quoted list of flags does not.
        let words = pieces.flat_map(|(index, piece)| {
            if index % 2 == 1 && !piece.contains(" --") {
                vec![piece]
            } else {
                piece.split_whitespace().collect()
            }
        });
        words.filter(|word| *word != "\\").map(String::from).collect()
    }

    /// The names in a directory, in order, without the hidden ones.
    pub fn names(&self, directory: impl AsRef<Path>) -> Vec<String> {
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
        self.problems.borrow_mut().insert(format!("{}: {why}", path.display()));
    }

    pub fn into_problems(self) -> BTreeSet<String> {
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
