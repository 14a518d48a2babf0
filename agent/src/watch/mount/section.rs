//! Finds the volumes of one `[mount.NAME]`.

use super::config::{MAX_MATCHES, Mount};
use super::judge::Writes;
use super::placement;
use super::survey::{Found, Group};
use super::volume::Target;
use crate::health::Reason;
use crate::host::disk::block::Block;
use crate::host::disk::fstab;
use crate::host::disk::mountinfo::Table;

/// This blocks.
pub fn find(config: &Mount, table: &Table) -> Found {
    let places = placement::locate(config, table);
    let mut found = Group::default();
    for place in places.iter().filter(|_| places.len() <= MAX_MATCHES) {
        let block = place.mounted.as_ref().and_then(Block::of);
        let fault = place.fault(config, block.as_ref());
        // A disk whose name cannot be read may still fail in ways that can.
        let watched = fault.as_ref().is_none_or(|fault| fault.reason == Reason::CheckFailed);
        found.faults.extend(fault);
        let Some(entry) = place.mounted.clone().filter(|_| watched) else { continue };
        let writes = if !entry.mount_read_only && !entry.filesystem_read_only {
            Writes::Allowed
        } else if entry.is_image() || fstab::read_only_points().iter().any(|point| **point == *entry.point) {
            Writes::Unwanted
        } else {
            Writes::Refused
        };
        found.targets.push(Target {
            dir: place.path.clone(),
            entry,
            block,
            writes,
            probing: config.probing,
            is_configured: true,
        });
    }
    found.faults.extend(placement::miscount(config, &places));
    Found { groups: vec![found], ..Found::default() }
}
