//! What /sys tells of a filesystem's block device, with no I/O to it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::sys::stat::{major, minor};

use super::mountinfo::{Entry, parse_device};

/// Deeper than any stack of partitions, RAID, LVM and encryption.
const MAX_LAYERS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// Its directory in /sys, which goes when the device does.
    pub(super) dir: PathBuf,
    /// The kernel's name for it, such as `sdc1` or `dm-0`.
    pub(super) name: PathBuf,
    /// The filesystem's directory in /sys/fs/btrfs.
    pub(super) btrfs: Option<PathBuf>,
}

impl Block {
    pub fn of(entry: &Entry) -> Option<Self> {
        if !entry.is_disk() || !Path::new("/sys/dev/block").exists() {
            return None;
        }
        if major(entry.device) != 0 {
            return Some(Self::numbered(entry.device));
        }
        let source = Path::new(&*entry.source);
        let node = source.canonicalize().unwrap_or_else(|_| source.into());
        let name =
            node.strip_prefix("/dev").ok().filter(|name| name.iter().count() == 1 && *name != "root")?;
        let holds_it = |dir: &PathBuf| dir.join("devices").join(name).is_symlink();
        let btrfs = children(Path::new("/sys/fs/btrfs")).find(holds_it);
        Some(Self { dir: Path::new("/sys/class/block").join(name), name: name.into(), btrfs })
    }

    pub fn numbered(device: u64) -> Self {
        Self::at(format!("/sys/dev/block/{}:{}", major(device), minor(device)).into())
    }

    pub fn all() -> impl Iterator<Item = Self> {
        children(Path::new("/sys/class/block")).map(Self::at)
    }

    fn at(dir: PathBuf) -> Self {
        let name = dir.read_link().unwrap_or_default().file_name().unwrap_or_default().into();
        Self { dir, name, btrfs: None }
    }

    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(&self.name)
    }

    pub fn is_gone(&self) -> bool {
        tells_of_no_disk(fs::read_to_string(self.dir.join("size")))
    }

    pub fn is_write_protected(&self) -> bool {
        read(&self.dir.join("ro")).trim() == "1"
    }

    /// Whether this is `other`, or lies on it as a partition, a mapping or a btrfs of several devices.
    pub fn lies_on(&self, other: &Self) -> bool {
        let Some(wanted) = number(&other.dir) else { return false };
        let mut layer = vec![self.dir.clone()];
        layer.extend(self.btrfs.iter().flat_map(|dir| children(&dir.join("devices"))));
        for _ in 0..MAX_LAYERS {
            if layer.iter().any(|dir| number(dir) == Some(wanted)) {
                return true;
            }
            let disks = layer.iter().filter(|dir| dir.join("partition").exists()).map(|dir| dir.join(".."));
            layer = disks.chain(layer.iter().flat_map(|dir| children(&dir.join("slaves")))).collect();
        }
        false
    }
}

/// Judges the reading of a device's `size`. A loop device stays when its file goes, with no sectors.
pub(super) fn tells_of_no_disk(size: io::Result<String>) -> bool {
    match size {
        Ok(sectors) => sectors.trim() == "0",
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

pub(super) fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|child| child.path())
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn number(dir: &Path) -> Option<u64> {
    parse_device(&read(&dir.join("dev")))
}
