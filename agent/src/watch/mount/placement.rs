//! Whether the right filesystem is at a section's path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::health::{Fault, Reason};
use crate::host::disk::block::Block;
use crate::host::disk::identity::{self, DiskLocation};
use crate::host::disk::mountinfo::{Entry, Table};
use crate::host::disk::paths;
use crate::watch::mount::config::{MAX_MATCHES, Mount};

/// One directory that a section names.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub path: PathBuf,
    exists: bool,
    /// What is mounted on it; for a plain directory, what holds it.
    pub mounted: Option<Entry>,
    /// It should be a volume of its own, and is the root filesystem.
    pub on_root: bool,
    /// Another disk that is mounted on it, and the mount that hides that one.
    hidden: Option<(Entry, Entry)>,
}

/// This blocks. It gives one place more than the limit, if there are that many.
pub fn locate(config: &Mount, table: &Table) -> Vec<Place> {
    let paths = paths::expand(&config.path, table).into_iter();
    let places = paths.map(|path| Place::at(path, config.dedicated, table));
    let (mut places, bare): (Vec<_>, Vec<_>) = places.partition(|place| place.mounted.is_some());
    // Once the count is met, a bare directory is only left over from an earlier volume.
    if config.count.is_none_or(|count| volumes(config, &places) < count) {
        places.extend(bare);
    }
    places.truncate(MAX_MATCHES + 1);
    places
}

/// A disk that is mounted twice must not stand in for a missing one.
fn volumes(config: &Mount, places: &[Place]) -> usize {
    let mut seen = BTreeSet::new();
    let mounts = places.iter().filter_map(|place| place.mounted.as_ref());
    mounts.filter(|entry| !(config.dedicated && entry.whole) || seen.insert(entry.device)).count()
}

impl Place {
    fn at(path: PathBuf, dedicated: bool, table: &Table) -> Self {
        let (exists, holder) = (paths::exists(&path, table), table.holder(&path));
        // An automount point holds nothing until it is used.
        let mounted = holder.filter(|holder| {
            &*holder.kind != "autofs" && if dedicated { *holder.point == *path } else { exists }
        });
        let is_another_disk = |entry: &&Entry| {
            entry.is_disk()
                && !table.is_root_filesystem(entry)
                && holder.is_some_and(|holder| holder.device != entry.device)
        };
        Self {
            exists,
            on_root: dedicated
                && path != Path::new("/")
                && mounted.is_some_and(|it| table.is_root_filesystem(it)),
            hidden: table.at(&path).iter().find(is_another_disk).cloned().zip(holder.cloned()),
            mounted: mounted.cloned(),
            path,
        }
    }

    /// This blocks. Gives nothing if the filesystem is the one to watch.
    pub fn fault(&self, config: &Mount, block: Option<&Block>) -> Option<Fault> {
        // The volume reports DeviceGone, which explains any fault of where it is mounted.
        if block.is_some_and(Block::is_gone) {
            return None;
        }
        let location = config.device.as_ref().map(|device| identity::find(device, block));
        judge(config, self, location).map(|fault| fault.with_key(self.path.display()))
    }
}

/// The fault of a glob that matches too few or too many directories. This blocks.
pub fn miscount(config: &Mount, places: &[Place]) -> Option<Fault> {
    let (glob, wanted) = (config.path.display(), config.count.unwrap_or(1));
    if places.len() > MAX_MATCHES {
        let message = format!("{glob} matches more than the limit of {MAX_MATCHES} directories");
        return Some(Fault::new(Reason::CheckFailed, message, "Narrow the glob").with_key(glob));
    }
    let found = volumes(config, places);
    // A bare directory has a fault of its own.
    if found + places.iter().filter(|place| place.mounted.is_none()).count() >= wanted {
        return None;
    }
    let nowhere = Place { path: config.path.clone(), ..Place::default() };
    if places.is_empty() && config.device.is_some() {
        return nowhere.fault(config, None);
    }
    let message = format!("{glob} matches {found} of the {wanted} volumes expected");
    Some(
        Fault::new(Reason::NotMounted, message, "See with `lsblk` whether the others are attached")
            .with_key(glob)
            .may_yet_arrive(),
    )
}

fn judge(config: &Mount, place: &Place, location: Option<DiskLocation>) -> Option<Fault> {
    let path = place.path.display();
    let device = config.device.as_ref().map(ToString::to_string).unwrap_or_default();
    let mounted = place.mounted.as_ref().map_or("nothing".into(), Entry::describe);
    let name = format!("{path} ({mounted})");
    Some(match (location, &place.hidden) {
        (Some(DiskLocation::Absent), _) => {
            let message = format!("{device} is not attached, and {path} has {mounted} mounted");
            Fault::new(Reason::DeviceGone, message, "Attach the disk to this VM").may_yet_arrive()
        }
        (location, _) if place.mounted.is_none() => not_mounted(place, &device, location),
        _ if place.on_root => {
            let hint =
                "Mount its own disk there; if it is meant to share the root disk, set `dedicated = false`";
            Fault::new(Reason::OnRootDisk, format!("{name} is the root filesystem"), hint)
        }
        (Some(DiskLocation::Mounted), _) | (None, None) => return None,
        (_, Some((hidden, _))) => {
            let message = format!("{name} hides {}, which is mounted beneath it", hidden.describe());
            Fault::new(Reason::WrongDevice, message, "Stop what uses it, and unmount the wrong one")
        }
        (Some(DiskLocation::Attached(node)), _) => {
            let node = node.display().to_string();
            let node = if node == device { String::new() } else { format!(", which is {node}") };
            let message = format!("{name} is not {device}{node}");
            Fault::new(
                Reason::WrongDevice,
                message,
                "Stop what uses it, unmount it, and mount the right disk",
            )
        }
        (Some(DiskLocation::Unknown(why)), _) => {
            let message = format!("cannot tell whether {name} is {device}: {why}");
            Fault::new(Reason::CheckFailed, message, "Check `device`, and that the agent may read it")
        }
    })
}

fn not_mounted(place: &Place, device: &str, location: Option<DiskLocation>) -> Fault {
    let path = place.path.display();
    let (message, hint) = match (&place.hidden, location) {
        (Some((hidden, cover)), _) => {
            let cover = format!("{} ({})", cover.point.display(), cover.describe());
            let message = format!("{path} ({}) is hidden by the mount at {cover}", hidden.describe());
            return Fault::new(Reason::NotMounted, message, "Unmount the one on top");
        }
        (_, Some(DiskLocation::Attached(node))) => {
            (format!("{device} is attached as {}, but not mounted on {path}", node.display()), "Mount it")
        }
        _ if place.exists => (
            format!("nothing is mounted on {path}"),
            "Mount the disk; if it is meant to be a plain directory, set `dedicated = false`",
        ),
        _ => (
            format!("{path} does not exist"),
            "Check `path`, and see with `lsblk` whether the disk is attached",
        ),
    };
    Fault::new(Reason::NotMounted, message, hint).may_yet_arrive()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::mount::config::Probing;

    #[test]
    fn each_way_of_being_the_wrong_disk_has_its_reason() {
        let table = b"1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:16 / /own rw - ext4 /dev/sdb rw
3 1 8:1 /srv /root-again rw - ext4 /dev/sda1 rw
4 1 8:32 / /stack rw - xfs /dev/sdc rw
5 4 8:48 / /stack rw - xfs /dev/sdd rw
6 1 8:64 / /over/disk rw - xfs /dev/sde rw
7 1 0:9 / /over rw - tmpfs tmpfs rw
8 1 0:10 / /auto rw - autofs systemd-1 rw
9 8 8:80 / /auto rw - xfs /dev/sdf rw";
        let table = Table::parse(&table[..]).unwrap();
        let attached = || Some(DiskLocation::Attached("/dev/sdz".into()));
        for (path, dedicated, location, expected) in [
            ("/own", true, None, None),
            ("/", true, None, None),
            ("/auto", true, None, None),
            ("/proc", false, None, None),
            ("/root-again", false, None, None),
            ("/stack", true, Some(DiskLocation::Mounted), None),
            ("/own/absent", false, None, Some(Reason::NotMounted)),
            ("/proc", true, attached(), Some(Reason::NotMounted)),
            ("/over/disk", true, None, Some(Reason::NotMounted)),
            ("/proc", true, Some(DiskLocation::Absent), Some(Reason::DeviceGone)),
            ("/own", true, Some(DiskLocation::Absent), Some(Reason::DeviceGone)),
            ("/root-again", true, attached(), Some(Reason::OnRootDisk)),
            ("/own", true, attached(), Some(Reason::WrongDevice)),
            ("/stack", true, None, Some(Reason::WrongDevice)),
            ("/own", true, Some(DiskLocation::Unknown(String::new())), Some(Reason::CheckFailed)),
        ] {
            let config =
                Mount { path: path.into(), count: None, device: None, dedicated, probing: Probing::DEFAULT };
            let fault = judge(&config, &Place::at(path.into(), dedicated, &table), location);
            assert_eq!(fault.map(|fault| fault.reason), expected, "{path}");
        }
    }
}
