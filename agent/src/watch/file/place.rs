//! Where a path really leads. The config can compare only spellings, and a symlink or a bind mount
//! gives one file several. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crate::host::{changes, lock};
use crate::publish::Place;
use crate::watch::file::config::{File, is_the_agents_own};

/// Each target as it was last written, with its section.
static TAKEN: Mutex<Vec<(Place, PathBuf, Weak<File>)>> = Mutex::new(Vec::new());

fn place_of(path: &Path) -> Option<Place> {
    Some(Place::new(&path.parent()?.metadata().ok()?, path.file_name()?))
}

/// Every name that `source` passes through. To replace one would cut the source off from its updates.
pub fn way_to(source: &Path) -> Vec<Place> {
    changes::names_on_the_way(&[source.into()]).keys().filter_map(|name| place_of(name)).collect()
}

/// Takes `target` for `section`, or says why it must be left alone.
pub fn take(target: &Path, section: &Arc<File>, source: &[Place], runtime_dir: &Path) -> Result<(), String> {
    let real = target.parent().and_then(|dir| Some(dir.canonicalize().ok()?.join(target.file_name()?)));
    let is_own =
        real.zip(runtime_dir.canonicalize().ok()).is_some_and(|(real, own)| is_the_agents_own(&real, &own));
    let place = place_of(target);

    // Under one lock, or another section could slip in while the claim is renewed.
    let (mut taken, own) = (lock(&TAKEN), Arc::downgrade(section));
    taken.retain(|(_, path, owner)| path != target && owner.strong_count() > 0);
    let Some(place) = place else { return Ok(()) };
    if source.contains(&place) {
        return Err("it is the source itself".into());
    }
    if is_own {
        return Err("it is one of the agent's own".into());
    }
    if let Some((_, path, _)) = taken.iter().find(|(other, _, owner)| *other == place && !owner.ptr_eq(&own))
    {
        return Err(format!("it is {}, a target of another section", path.display()));
    }
    taken.push((place, target.into(), own));
    Ok(())
}
