//! The files that a path in the config must never make the agent replace. Everything here blocks.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use secrecy::SecretSlice;

use super::Place;
use crate::config::Settings;
use crate::host::{changes, lock};
use crate::input;

/// The agent's own parts of runtime_dir.
const RESERVED: [&str; 3] = ["tokens", "private", "control.sock"];

#[derive(Debug, thiserror::Error)]
pub enum Objection {
    #[error("it is a directory")]
    Directory,
    #[error("it is a device, a pipe or a socket")]
    NotAFile,
    #[error("it is one of the agent's own")]
    Own,
    #[error("it is part of the agent's config")]
    Config,
    #[error("it is {}, which the config names as credentials or a key", .0.display())]
    Secret(PathBuf),
}

pub struct Protected {
    runtime_dir: PathBuf,
    state_dir: PathBuf,
    config_files: Vec<PathBuf>,
    secret_files: BTreeSet<PathBuf>,
    /// Copies of secrets that the agent has made, which may be the source of further copies.
    secret_copies: Mutex<BTreeSet<PathBuf>>,
}

impl Protected {
    pub fn new(settings: &Settings) -> Self {
        Self {
            runtime_dir: settings.runtime_dir.clone(),
            state_dir: settings.state_dir.clone(),
            config_files: settings.config_files.clone(),
            secret_files: settings.secret_files.iter().cloned().collect(),
            secret_copies: Mutex::default(),
        }
    }

    /// Goes by where `path` really leads, through symlinks and bind mounts.
    pub fn allow_write(&self, path: &Path) -> Result<(), Objection> {
        let Some(real_path) = real_parent(path) else { return Ok(()) };
        let runtime_dir = real(&self.runtime_dir);
        let is_in = |dir: &Path, extension: &str| {
            path.extension().is_some_and(|end| end == extension)
                && path.parent().is_some_and(|own| is_same(own, dir))
        };
        let is_own_program = std::env::current_exe().is_ok_and(|program| program == real_path);
        if is_reserved(&real_path, &runtime_dir) || is_in(&self.state_dir, "json") || is_own_program {
            return Err(Objection::Own);
        }
        let place = Place::of(path);
        let leads_here =
            |file: &&PathBuf| places_on_the_way(file).into_iter().any(|other| Some(other) == place);
        let mut config_dirs = self.config_files.iter().filter_map(|file| file.parent());
        let is_drop_in = config_dirs
            .any(|dir| is_in(&dir.join("conf.d"), "toml") || (dir.ends_with("conf.d") && is_in(dir, "toml")));
        if is_drop_in || self.config_files.iter().any(|file| leads_here(&file)) {
            return Err(Objection::Config);
        }
        // The rest of runtime_dir is for copies, and whatever is in their way there is damage.
        if real_path.starts_with(&runtime_dir) {
            return Ok(());
        }
        match path.metadata() {
            Ok(file) if file.is_dir() => Err(Objection::Directory),
            Ok(file) if !file.is_file() => Err(Objection::NotAFile),
            _ => self
                .secret_files
                .iter()
                .find(leads_here)
                .map_or(Ok(()), |file| Err(Objection::Secret(file.clone()))),
        }
    }

    /// Whether `path` is a published token, a file that the config names as a secret, or a copy of one.
    pub fn is_secret(&self, path: &Path) -> bool {
        let copies = lock(&self.secret_copies).clone();
        is_reserved(path, &self.runtime_dir)
            || is_reserved(&real(path), &real(&self.runtime_dir))
            || self.secret_files.iter().chain(&copies).any(|secret| path == secret || is_same(path, secret))
    }

    /// The config may hold a pager's URL, or a password among the arguments of a hook.
    pub fn is_secret_or_config(&self, path: &Path) -> bool {
        self.is_secret(path) || self.config_files.iter().any(|file| is_same(path, file))
    }

    /// The published tokens, and the contents of the files that the config names as secrets.
    pub fn read_secrets(&self) -> Vec<SecretSlice<u8>> {
        let token_dirs = self.runtime_dir.join("tokens").read_dir().into_iter().flatten().flatten();
        let files = token_dirs.map(|dir| dir.path().join("token")).chain(self.secret_files.iter().cloned());
        files.filter_map(|file| input::read(&file, input::FILE_LIMIT).ok()).map(Into::into).collect()
    }

    pub fn note_secret_copy(&self, path: &Path) {
        lock(&self.secret_copies).insert(path.into());
    }
}

/// Goes by the spelling of the two paths.
pub fn is_reserved(path: &Path, runtime_dir: &Path) -> bool {
    runtime_dir.starts_with(path) || RESERVED.iter().any(|name| path.starts_with(runtime_dir.join(name)))
}

/// Every name that `path` passes through. To replace one would change where it leads.
pub fn places_on_the_way(path: &Path) -> Vec<Place> {
    let path = std::path::absolute(path).unwrap_or_default();
    changes::names_on_the_way(&[path]).keys().filter_map(|name| Place::of(name)).collect()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// A symlink at the end is not followed, since a write replaces the link itself.
fn real_parent(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

fn is_same(one: &Path, other: &Path) -> bool {
    let id = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    id(one).is_some_and(|one| id(other) == Some(one))
}
