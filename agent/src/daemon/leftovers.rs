//! Deletes the files of sections that have left the config, after a restart and a reload alike.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::store::Store;
use crate::host::unblock;
use crate::watch::Config;
use crate::watch::file::config::File;
use crate::{input, token};

/// What the config of the last start or reload made the agent write.
#[derive(Default, Serialize, Deserialize)]
struct Outputs {
    /// Only those in runtime_dir. Copies elsewhere are the operator's to keep.
    copies: BTreeSet<PathBuf>,
    textfile: Option<PathBuf>,
}

pub(super) fn remove(config: &Config, store: &Store) {
    // A config that could not be found does not show that any section was removed.
    if config.broken_link.is_some() || config.config_files.is_empty() {
        return;
    }
    remove_tokens(config);

    let (before, now) = (store.load_for_boot::<Outputs>("outputs").unwrap_or_default(), Outputs::of(config));
    for copy in before.copies.difference(&now.copies).filter(|copy| may_delete(copy, config)) {
        let _ = fs::remove_file(copy);
    }
    if let Some(old) = before.textfile.filter(|old| now.textfile.as_ref() != Some(old)) {
        // Its disk may hang, so nothing waits for this.
        tokio::task::spawn_local(unblock(move || remove_textfile(&old)));
    }
    store.save_for_boot("outputs", &now);
}

impl Outputs {
    fn of(config: &Config) -> Self {
        let targets = config.all::<File>().flat_map(|(_, file)| &file.targets);
        let copies =
            targets.filter(|target| target.starts_with(&config.runtime_dir) && !is_input(target, config));
        Self {
            copies: copies.cloned().collect(),
            textfile: config.metrics.textfile.clone().map(|file| file.0),
        }
    }
}

fn remove_tokens(config: &Config) {
    let entries = config.runtime_dir.join("tokens").read_dir().into_iter().flatten().flatten();
    for dir in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        if let Some(name) = dir.file_name().to_str().filter(|name| config.token(name).is_err()) {
            token::Files::new(&config.runtime_dir, name).withdraw();
        }
    }
}

fn is_input(path: &Path, config: &Config) -> bool {
    config.secret_files.iter().chain(&config.config_files).any(|input| input == path)
}

/// Only a regular file that really lies in runtime_dir, and that the config does not read now.
fn may_delete(copy: &Path, config: &Config) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    let is_inside =
        real(copy).zip(real(&config.runtime_dir)).is_some_and(|(copy, dir)| copy.starts_with(dir));
    is_inside
        && copy.symlink_metadata().is_ok_and(|file| file.is_file())
        && !is_input(copy, config)
        && config.all::<File>().all(|(_, file)| file.source != copy)
}

/// node_exporter would go on serving its old values.
fn remove_textfile(path: &Path) {
    if input::read(path, 16 << 20).is_ok_and(|text| text.starts_with(b"# HELP hostkeel_")) {
        let _ = fs::remove_file(path);
    }
}
