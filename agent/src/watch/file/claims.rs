//! Keeps two sections from writing one file. The config can compare only spellings, and a symlink or a bind mount
//! gives one file several. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{bail, ensure};

use super::config::File;
use crate::host::lock;
use crate::host::publish::Place;

/// Each target as it was last written, with its section.
static CLAIMS: Mutex<Vec<(Place, PathBuf, Weak<File>)>> = Mutex::new(Vec::new());

/// Takes `target` for `section`, or says why it must be left alone. `source` is every name on the way to the source.
pub fn claim(target: &Path, section: &Arc<File>, source: &[Place]) -> anyhow::Result<()> {
    let place = Place::of(target);
    // Under one lock, or another section could come in while the claim is renewed.
    let (mut claims, own) = (lock(&CLAIMS), Arc::downgrade(section));
    claims.retain(|(_, path, owner)| path.as_os_str() != target && owner.strong_count() > 0);
    let Some(place) = place else { return Ok(()) };
    ensure!(!source.contains(&place), "it is the source itself");
    if let Some((_, path, _)) = claims.iter().find(|(other, _, owner)| *other == place && !owner.ptr_eq(&own))
    {
        bail!("it is {}, a target of another section", path.display());
    }
    claims.push((place, target.into(), own));
    Ok(())
}
