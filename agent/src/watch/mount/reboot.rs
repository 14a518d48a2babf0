//! Whether the next boot would mount etcd's disk again.

use std::path::Path;

use crate::health::{Fault, Reason};
use crate::host::disk::block::Block;
use crate::host::disk::fstab::Declaration;
use crate::host::disk::identity::{self, Device, DiskLocation};
use crate::host::disk::kops;
use crate::host::disk::mountinfo::{Entry, Table};

/// The kernel hands out these names in the order in which it finds the disks.
const CHANGING_NAMES: [&str; 6] = ["/dev/sd", "/dev/vd", "/dev/hd", "/dev/nvme", "/dev/dm-", "/dev/loop"];

/// `entry` holds `dir`. This blocks.
pub fn fault(dir: &Path, entry: &Entry, table: &Table) -> Option<Fault> {
    let declared = |entry: &Entry| Declaration::of(&entry.point, Path::new("/"));
    let mut entry = Some(entry).filter(|entry| needs_declaration(entry, table))?;
    let mut declaration = declared(entry);
    if let Some(bind) = declaration.as_ref().filter(|it| it.is_bind() && it.is_enabled) {
        entry = table.holder(bind.source.as_ref()).filter(|entry| needs_declaration(entry, table))?;
        declaration = declared(entry);
    }
    let block = Block::of(entry);
    let device = declaration
        .as_ref()
        .filter(|it| !it.is_bind())
        .and_then(|it| Device::try_from(it.source.clone()).ok());
    let location = device.map(|device| identity::find(&device, block.as_ref()));
    let uuid = block.as_ref().and_then(identity::uuid);
    judge(entry, declaration.as_ref(), location, uuid).map(|fault| fault.with_key(dir.display()))
}

/// The initramfs mounts the root, which is at /sysroot on Fedora CoreOS. kops mounts its disks from a pod.
fn needs_declaration(entry: &Entry, table: &Table) -> bool {
    let is_in_mnt =
        entry.point.parent().is_some_and(|dir| dir == Path::new("/mnt") || dir == Path::new("/mnt/disks"));
    let name = entry.point.file_name().unwrap_or_default().to_string_lossy();
    let is_of_kops = is_in_mnt && kops::is_volume_name(&name);
    entry.is_disk()
        && !table.is_root_filesystem(entry)
        && *entry.point != *Path::new("/sysroot")
        && !is_of_kops
}

/// `location` is that of the disk which `declaration` names.
fn judge(
    entry: &Entry,
    declaration: Option<&Declaration>,
    location: Option<DiskLocation>,
    uuid: Option<String>,
) -> Option<Fault> {
    let point = entry.point.display();
    let by_uuid = format!("UUID={}", uuid.as_deref().unwrap_or("ID"));
    let warn = |what: String, hint: String| {
        Some(Fault::new(Reason::WontRestart, format!("{point} ({}) {what}", entry.describe()), hint))
    };
    let Some(Declaration { file, source, is_enabled, .. }) = declaration else {
        let hint = if entry.whole {
            format!("Add `{by_uuid} {point} {} defaults 0 2` to /etc/fstab", entry.kind)
        } else {
            "Add this bind mount to /etc/fstab".into()
        };
        return warn(
            "is in neither /etc/fstab nor a mount unit, so after a reboot etcd would lack its data".into(),
            hint,
        );
    };
    let is_unit = file.extension().is_some();
    let file_name = file.file_name().unwrap_or_default().display();
    let file = file.display();
    if !is_enabled {
        let hint = if is_unit {
            format!("Run `systemctl enable '{file_name}'`")
        } else {
            format!("Remove `noauto` in {file}")
        };
        return warn(format!("is in {file}, but nothing mounts it at a boot"), hint);
    }
    let what = match location {
        _ if CHANGING_NAMES.iter().any(|start| source.starts_with(start)) && !source[5..].contains('/') => {
            "and after a reboot that may be another disk"
        }
        Some(DiskLocation::Absent | DiskLocation::Attached(_)) => "which is not the disk that is mounted now",
        _ => return None,
    };
    warn(
        format!("is named {source} in {file}, {what}"),
        format!("In {file}, replace {source} with {by_uuid}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let text = "1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:32 / /var/lib/etcd rw - ext4 /dev/sdc rw
3 1 8:48 / /mnt/master-vol-1 rw - ext4 /dev/sdd rw
4 1 8:64 / /mnt/disks/hcloud-7 rw - ext4 /dev/sde rw
5 1 0:9 / /in-memory rw - tmpfs tmpfs rw
6 1 8:80 / /srv/master-etcd rw - ext4 /dev/sdf rw
7 1 8:96 / /mnt/linode-7 rw - ext4 /dev/sdg rw";
        Table::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn the_root_disk_and_the_disks_of_kops_need_no_line_in_fstab() {
        let table = table();
        let needing = table.entries().iter().filter(|entry| needs_declaration(entry, &table));
        assert_eq!(Vec::from_iter(needing.map(|entry| entry.id)), [6, 2]);
    }

    #[test]
    fn each_way_of_losing_the_disk_at_a_reboot_has_its_step() {
        let (fstab, unit) = ("/etc/fstab", "/etc/systemd/system/var-lib-etcd.mount");
        let mounted = || Some(DiskLocation::Mounted);
        for (declared, location, hint) in [
            (Some((fstab, "UUID=1a", true)), mounted(), None),
            (Some((fstab, "/dev/disk/azure/scsi1/lun0", true)), mounted(), None),
            (Some((fstab, "/dev/sdgroup/etcd", true)), mounted(), None),
            (Some((fstab, "PARTUUID=1", true)), None, None),
            (Some((fstab, "LABEL=e", true)), Some(DiskLocation::Unknown(String::new())), None),
            (None, None, Some("Add `UUID=1a /var/lib/etcd ext4 defaults 0 2` to /etc/fstab")),
            (
                Some((fstab, "/dev/sdc", true)),
                mounted(),
                Some("In /etc/fstab, replace /dev/sdc with UUID=1a"),
            ),
            (
                Some((fstab, "UUID=0", true)),
                Some(DiskLocation::Absent),
                Some("In /etc/fstab, replace UUID=0 with UUID=1a"),
            ),
            (Some((fstab, "UUID=1a", false)), mounted(), Some("Remove `noauto` in /etc/fstab")),
            (Some((unit, "UUID=1a", false)), mounted(), Some("Run `systemctl enable 'var-lib-etcd.mount'`")),
        ] {
            let declaration = declared.map(|(file, source, is_enabled)| Declaration {
                file: file.into(),
                source: source.into(),
                options: String::new(),
                is_enabled,
            });
            let fault = judge(
                &table().at("/var/lib/etcd".as_ref())[0],
                declaration.as_ref(),
                location,
                Some("1a".into()),
            );
            assert_eq!(fault.map(|fault| fault.hint).as_deref(), hint, "{declared:?}");
        }
    }
}
