//! Picks the host's disks out of the mount table: one for each filesystem, however often it is mounted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::judge::Writes;
use super::placement;
use super::survey::{Found, Group};
use super::volume::Target;
use crate::duration::MINUTE;
use crate::host::disk::block::Block;
use crate::host::disk::fstab;
use crate::host::disk::mountinfo::{Entry, Table};
use crate::watch::mount::config::{Mount, Probing};

/// Parts of the paths at which kubelet and the container runtimes mount, wherever their roots are.
const POD_PATHS: [&str; 9] = [
    "/kubelet/pods/",
    "/kubelet/plugins/",
    "/volumes/kubernetes.io~",
    "/volume-subpaths/",
    "/plugins/kubernetes.io/",
    "/io.containerd.",
    "/containers/storage/",
    "/docker/devicemapper/",
    "/docker/volumes/",
];

struct Disk {
    /// The mount point that its subject is named after.
    name: PathBuf,
    target: Target,
    /// Only pods have it mounted.
    pods_only: bool,
    /// The kernel makes only the filesystem read-only; `mount -o ro` marks the mount as well.
    mounted_read_only: bool,
}

/// The disks that no section covers. `saved` is the last [`Found::read_only_on_purpose`]. This blocks.
pub fn find(
    covering: &[Mount],
    before: Option<&Found>,
    saved: &BTreeSet<(u64, u32)>,
    table: &Table,
) -> Found {
    let places = covering.iter().flat_map(|config| placement::locate(config, table));
    let covered =
        places.filter(|place| !place.on_root).filter_map(|place| Some(place.mounted?.device)).collect();
    let old_groups = before.iter().flat_map(|before| &before.groups);
    let names = old_groups
        .filter_map(|group| Some((group.targets.first()?.entry.device, group.name.clone()?)))
        .collect();
    let mut found = Found::default();
    for Disk { name, mut target, pods_only, mounted_read_only } in
        pick(table, &covered, &names, fstab::is_meant_read_only)
    {
        let Entry { device, id, .. } = target.entry;
        let came_read_only = match before {
            // A disk that is read-only at the first look may have been remounted after a fault.
            None => pods_only || saved.contains(&(device, id)),
            Some(before) => {
                !names.contains_key(&device)
                    || before.read_only_on_purpose.iter().any(|(known, _)| *known == device)
            }
        };
        target.block = Block::of(&target.entry);
        if mounted_read_only
            && (came_read_only || target.block.as_ref().is_some_and(Block::is_write_protected))
        {
            target.writes = Writes::Unwanted;
            found.read_only_on_purpose.insert((device, id));
        }
        found.groups.push(Group { name: Some(name), targets: vec![target], faults: Vec::new() });
    }
    found
}

fn pick(
    table: &Table,
    covered: &BTreeSet<u64>,
    names: &BTreeMap<u64, PathBuf>,
    is_meant_read_only: impl Fn(&Path) -> bool,
) -> Vec<Disk> {
    let mut filesystems = BTreeMap::<u64, Vec<&Entry>>::new();
    for entry in table.disks().filter(|entry| !entry.is_image() && !covered.contains(&entry.device)) {
        filesystems.entry(entry.device).or_default().push(entry);
    }
    let disk = |(device, mut mounts): (u64, Vec<&Entry>)| {
        // Among equals the oldest stays first: the others are binds of it.
        mounts.sort_by_cached_key(|entry| {
            let known = names.get(&device).is_some_and(|name| **name == *entry.point);
            (*entry.point != *Path::new("/"), is_for_pods(entry), !known, !entry.whole)
        });
        let named = *mounts.iter().find(|entry| table.is_visible(entry))?;
        let writable =
            |entry: &&&Entry| !entry.mount_read_only && !is_for_pods(entry) && table.is_visible(entry);
        let entry = mounts.iter().find(writable).unwrap_or(&named);
        let mounted_read_only = mounts.iter().all(|entry| entry.mount_read_only);
        let writes = match (entry.filesystem_read_only, entry.mount_read_only) {
            (false, false) => Writes::Allowed,
            (true, _) if !is_meant_read_only(&entry.point) => Writes::Refused,
            _ => Writes::Unwanted,
        };
        // A local volume is mounted by the host, and then handed whole to a pod.
        let handed_over =
            !table.is_root_filesystem(entry) && mounts.iter().any(|it| it.whole && is_for_pods(it));
        let probing = if is_for_pods(entry) || handed_over {
            Probing { write: false, every: MINUTE, ..Probing::DEFAULT }
        } else {
            Probing::DEFAULT
        };
        let target = Target {
            dir: entry.point.to_path_buf(),
            entry: (*entry).clone(),
            block: None,
            writes,
            probing,
            is_configured: false,
        };
        Some(Disk {
            name: named.point.to_path_buf(),
            target,
            pods_only: is_for_pods(named),
            mounted_read_only,
        })
    };
    filesystems.into_iter().filter_map(disk).collect()
}

fn is_for_pods(entry: &Entry) -> bool {
    let point = entry.point.to_string_lossy();
    POD_PATHS.iter().any(|part| point.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_disk_is_picked_once_and_only_the_hosts_own_are_written_to() {
        let table = b"1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:1 /etc /var/lib/kubelet/pods/u/volume-subpaths/a/b/0 rw - ext4 /dev/sda1 rw
3 1 0:40 / /run/containerd/io.containerd.runtime.v2.task/k8s.io/c/rootfs rw - overlay overlay rw
4 1 7:0 / /snap/core/1 ro - squashfs /dev/loop0 ro
5 1 8:16 / /var/lib/kubelet/plugins/kubernetes.io/csi/g rw - ext4 /dev/sdb rw
6 1 8:16 / /var/lib/kubelet/pods/u/volumes/kubernetes.io~csi/v/mount ro - ext4 /dev/sdb rw
7 1 8:32 / /data rw - xfs /dev/sdc rw
8 1 8:32 /part /b ro - xfs /dev/sdc rw
9 1 8:48 / /archive ro - ext4 /dev/sdd ro
10 1 8:64 / /broken rw - ext4 /dev/sde ro
11 1 8:80 / /covered rw - ext4 /dev/sdf rw
12 1 8:96 / /local rw - ext4 /dev/sdg rw
13 1 8:96 / /k/pods/u/volumes/kubernetes.io~local-volume/v rw - ext4 /dev/sdg rw";
        let table = Table::parse(&table[..]).unwrap();
        let covered = BTreeSet::from([table.at(Path::new("/covered"))[0].device]);
        let disks = pick(&table, &covered, &BTreeMap::new(), |point| point == Path::new("/archive"));
        let picked: Vec<_> = disks
            .iter()
            .map(|disk| (disk.name.to_str().unwrap(), disk.target.writes, disk.target.probing.write))
            .collect();
        let expected = [
            ("/", Writes::Allowed, true),
            ("/var/lib/kubelet/plugins/kubernetes.io/csi/g", Writes::Allowed, false),
            ("/data", Writes::Allowed, true),
            ("/archive", Writes::Unwanted, true),
            ("/broken", Writes::Refused, true),
            ("/local", Writes::Allowed, false),
        ];
        assert_eq!(picked, expected);
    }
}
