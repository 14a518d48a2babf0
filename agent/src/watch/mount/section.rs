//! Finds the volumes of one `[mount.NAME]`.

use super::config::{MAX_MATCHES, Mount};
use super::judge::Writes;
use super::known::Filesystem;
use super::survey::{Found, Group};
use super::volume::Target;
use super::{placement, reboot};
use crate::health::Reason;
use crate::host::disk::block::Block;
use crate::host::disk::fstab;
use crate::host::disk::mountinfo::Table;

/// The sections that the agent finds, and those that `init` writes, are `etcd` and `etcd-events`.
pub fn is_for_etcd(name: &str, config: &Mount) -> bool {
    name.starts_with("etcd") || config.path.starts_with("/var/lib/etcd")
}

/// This blocks.
pub fn find(config: &Mount, is_for_etcd: bool, table: &Table) -> Found {
    let places = placement::locate(config, table);
    let mut group = Group::default();
    let mut filesystems = Vec::new();
    for place in places.iter().filter(|_| places.len() <= MAX_MATCHES) {
        let block = place.mounted.as_ref().and_then(Block::of);
        let fault = place.fault(config, block.as_ref());
        // A disk whose name cannot be read may still fail in ways that can.
        let watched = fault.as_ref().is_none_or(|fault| fault.reason == Reason::CheckFailed);
        group.faults.extend(fault);
        let Some(entry) = place.mounted.clone().filter(|_| watched) else { continue };
        if is_for_etcd && !block.as_ref().is_some_and(Block::is_gone) {
            filesystems.extend(Filesystem::of(&place.path, &entry, block.as_ref()));
            group.faults.extend(reboot::fault(&place.path, &entry, table));
        }
        let writes = if !entry.mount_read_only && !entry.filesystem_read_only {
            Writes::Allowed
        } else if entry.is_image() || fstab::is_meant_read_only(&entry.point) {
            Writes::Unwanted
        } else {
            Writes::Refused
        };
        group.targets.push(Target {
            dir: place.path.clone(),
            entry,
            block,
            writes,
            probing: config.probing,
            is_configured: true,
        });
    }
    group.faults.extend(placement::miscount(config, &places));
    Found { groups: vec![group], filesystems, ..Found::default() }
}
