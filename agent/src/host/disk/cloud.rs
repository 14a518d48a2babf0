//! Whether this host sees a disk that the cloud is said to have attached. Every call blocks.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

/// A virtio disk's serial number has no more.
const SERIAL_LENGTH: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum CloudDisk {
    Azure { lun: u32 },
    Cinder { id: String },
}

impl Display for CloudDisk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Azure { lun } => write!(f, "disk at LUN {lun}"),
            Self::Cinder { id } => write!(f, "disk with the serial number {id:.SERIAL_LENGTH$}"),
        }
    }
}

impl CloudDisk {
    /// `root` is `/`, except in tests.
    pub fn is_present(&self, root: &Path) -> bool {
        match self {
            Self::Azure { lun } => has_lun(root, *lun),
            Self::Cinder { id } => {
                has_serial(root, &format!("{id:.SERIAL_LENGTH$}").replace('-', "").to_lowercase())
            }
        }
    }
}

fn has_lun(root: &Path, lun: u32) -> bool {
    let links = root.join("dev/disk/azure");
    if links.join(format!("scsi1/lun{lun}")).exists() || links.join(format!("data/by-lun/{lun}")).exists() {
        return true;
    }
    // Not every image has Azure's udev rules, and the older rules know no NVMe. There, namespace 1 is the OS disk.
    let is_nvme =
        |name: &str| name.starts_with("nvme") && name.ends_with(&format!("n{}", u64::from(lun) + 2));
    let is_scsi = |name: &str| !links.exists() && name.ends_with(&format!(":{lun}"));
    entries(root, "sys/block").any(|(name, _)| is_nvme(&name))
        || entries(root, "sys/class/scsi_disk").any(|(name, _)| is_scsi(&name))
}

/// The name of a link depends on the bus, as in `virtio-ID`, `scsi-0QEMU_QEMU_HARDDISK_ID` and `wwn-0xID`.
fn has_serial(root: &Path, serial: &str) -> bool {
    let holds = |text: &str| text.replace('-', "").to_lowercase().contains(serial);
    entries(root, "dev/disk/by-id").any(|(name, link)| holds(&name) && link.exists())
        || entries(root, "sys/block")
            .any(|(_, disk)| fs::read_to_string(disk.join("serial")).is_ok_and(|own| holds(&own)))
}

fn entries(root: &Path, dir: &str) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(root.join(dir)).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_found_by_its_link_or_by_the_kernels_own_names() {
        let (azure, id) = (CloudDisk::Azure { lun: 3 }, "0a1b2c3d-1111-2222-3333-444455556666");
        let cinder = CloudDisk::Cinder { id: id.into() };
        for (disk, files, expected) in [
            (&azure, &["dev/disk/azure/scsi1/lun3"][..], true),
            (&azure, &["dev/disk/azure/data/by-lun/3"], true),
            (&azure, &["sys/class/scsi_disk/1:0:0:3"], true),
            (&azure, &["dev/disk/azure/root", "sys/block/nvme0n5"], true),
            (&azure, &["dev/disk/azure/scsi1/lun30", "sys/class/scsi_disk/0:0:0:3"], false),
            (&azure, &["sys/class/scsi_disk/1:0:0:13", "sys/block/nvme0n15"], false),
            (&cinder, &["dev/disk/by-id/virtio-0a1b2c3d-1111-2222-3"], true),
            (&cinder, &["dev/disk/by-id/wwn-0x0a1b2c3d111122223333444455556666"], true),
            (&cinder, &["sys/block/vdb/serial"], true),
            (&cinder, &["dev/disk/by-id/virtio-0a1b2c3d-1111-2222-4"], false),
        ] {
            let root = tempfile::tempdir().unwrap();
            for file in files.iter().map(|file| root.path().join(file)) {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, &id[..SERIAL_LENGTH]).unwrap();
            }
            assert_eq!(disk.is_present(root.path()), expected, "{files:?}");
        }
    }
}
