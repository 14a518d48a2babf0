//! Where a path really leads. The config can compare only spellings, and a symlink or a bind mount
//! gives one file several. Everything here blocks.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crate::config::file::{File, is_the_agents_own};
use crate::host::{changes, lock};

/// Each target as it was last written, with its section.
static TAKEN: Mutex<Vec<(Place, PathBuf, Weak<File>)>> = Mutex::new(Vec::new());

/// A name in a directory.
#[derive(Clone, PartialEq)]
pub struct Place {
    device: u64,
    dir: u64,
    name: OsString,
}

impl Place {
    fn of(path: &Path) -> Option<Self> {
        let dir = path.parent()?.metadata().ok()?;
        Some(Self { device: dir.dev(), dir: dir.ino(), name: path.file_name()?.into() })
    }
}

/// Every name that `source` passes through. To replace one would cut the source off from its updates.
pub fn way_to(source: &Path) -> Vec<Place> {
    changes::names_on_the_way(&[source.into()]).keys().filter_map(|name| Place::of(name)).collect()
}

/// Takes `target` for `section`, or says why it must be left alone.
pub fn take(target: &Path, section: &Arc<File>, source: &[Place], runtime_dir: &Path) -> Result<(), String> {
    lock(&TAKEN).retain(|(_, path, owner)| path != target && owner.strong_count() > 0);
    let Some(place) = Place::of(target) else { return Ok(()) };
    if source.contains(&place) {
        return Err("it is the source itself".into());
    }
    let real = target.parent().and_then(|dir| Some(dir.canonicalize().ok()?.join(&place.name)));
    if real.zip(runtime_dir.canonicalize().ok()).is_some_and(|(real, own)| is_the_agents_own(&real, &own)) {
        return Err("it is one of the agent's own".into());
    }
    let (mut taken, own) = (lock(&TAKEN), Arc::downgrade(section));
    if let Some((_, path, _)) = taken.iter().find(|(other, _, owner)| *other == place && !owner.ptr_eq(&own))
    {
        return Err(format!("it is {}, a target of another section", path.display()));
    }
    taken.push((place, target.into(), own));
    Ok(())
}
