//! What /sys and /proc tell of a filesystem's block device, with no I/O to it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use nix::sys::stat::{major, minor};

use super::mountinfo::{Entry, parse_device};

/// Deeper than any stack of partitions, RAID, LVM and encryption.
const MOST_LAYERS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// Its directory in /sys, which goes when the device does.
    dir: PathBuf,
    /// The kernel's name for it, such as `sdc1` or `dm-0`.
    name: PathBuf,
    /// The filesystem's directory in /sys/fs/btrfs.
    btrfs: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signs {
    pub gone: bool,
    /// As the filesystem counts them.
    pub errors: u64,
    /// They change when ext4 stops itself, and cost far less to read than the mount table.
    ext4_options: String,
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
        match try_read(&self.dir.join("size")) {
            Ok(sectors) => sectors.trim() == "0",
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    pub fn is_write_protected(&self) -> bool {
        read(&self.dir.join("ro")).trim() == "1"
    }

    /// Whether this is `other`, or lies on it as a partition, a mapping or a btrfs of several devices.
    pub fn lies_on(&self, other: &Self) -> bool {
        let Some(wanted) = number(&other.dir) else { return false };
        let mut layer = vec![self.dir.clone()];
        layer.extend(self.btrfs.iter().flat_map(|dir| children(&dir.join("devices"))));
        for _ in 0..MOST_LAYERS {
            if layer.iter().any(|dir| number(dir) == Some(wanted)) {
                return true;
            }
            let disks = layer.iter().filter(|dir| dir.join("partition").exists()).map(|dir| dir.join(".."));
            layer = disks.chain(layer.iter().flat_map(|dir| children(&dir.join("slaves")))).collect();
        }
        false
    }

    pub fn signs(&self, kind: &str) -> Signs {
        let mut signs = Signs { gone: self.is_gone(), ..Signs::default() };
        if let Some(btrfs) = &self.btrfs {
            signs.errors = children(&btrfs.join("devinfo")).map(|dir| sum(&dir.join("error_stats"))).sum();
        } else if kind.starts_with("ext") {
            signs.errors = sum(&Path::new("/sys/fs/ext4").join(&self.name).join("errors_count"));
            signs.ext4_options = read(&Path::new("/proc/fs/ext4").join(&self.name).join("options"));
        }
        signs
    }
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|child| child.path())
}

fn read(path: &Path) -> String {
    try_read(path).unwrap_or_default()
}

/// The kernel gives such a file whole in one read, and these are read every other second.
fn try_read(path: &Path) -> io::Result<String> {
    let mut page = [0; 4096];
    let length = File::open(path)?.read(&mut page)?;
    Ok(String::from_utf8_lossy(&page[..length]).into())
}

fn number(dir: &Path) -> Option<u64> {
    parse_device(&read(&dir.join("dev")))
}

/// Adds up the numbers in a file.
fn sum(path: &Path) -> u64 {
    read(path).split_whitespace().filter_map(|word| word.parse::<u32>().ok()).map(u64::from).sum()
}
