//! The signs that a failing filesystem leaves in /sys and /proc. Reading them costs no I/O.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::block::{Block, children, tells_of_no_disk};

/// No file with a higher descriptor stays open, so that hundreds of disks cannot use them all up.
const HIGHEST_KEPT: RawFd = 255;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signs {
    pub gone: bool,
    /// As the filesystem counts them.
    pub errors: u64,
    /// They change when ext4 stops itself, and cost far less to read than the mount table.
    ext4_options: String,
}

/// Where one filesystem shows its signs.
pub struct SignFiles {
    size: Attribute,
    ext4: Option<[Attribute; 2]>,
    btrfs_devices: Option<PathBuf>,
}

impl SignFiles {
    pub fn new(block: &Block, kind: &str) -> Self {
        let of_ext4 = |dir, name| Attribute::new(Path::new(dir).join(&block.name).join(name));
        let ext4 = || [of_ext4("/sys/fs/ext4", "errors_count"), of_ext4("/proc/fs/ext4", "options")];
        Self {
            size: Attribute::new(block.dir.join("size")),
            ext4: kind.starts_with("ext").then(ext4),
            btrfs_devices: block.btrfs.as_ref().map(|dir| dir.join("devinfo")),
        }
    }

    pub fn read(&self) -> Signs {
        let mut signs = Signs { gone: tells_of_no_disk(self.size.read()), ..Signs::default() };
        if let Some([errors, options]) = &self.ext4 {
            (signs.errors, signs.ext4_options) = (errors.sum(), options.read().unwrap_or_default());
        }
        if let Some(devices) = &self.btrfs_devices {
            signs.errors = children(devices).map(|dir| Attribute::new(dir.join("error_stats")).sum()).sum();
        }
        signs
    }
}

/// A file that stays open, since opening it costs twice as much as reading it. That pins neither the
/// disk nor its mount: when they go, the kernel cuts the file off.
struct Attribute {
    path: PathBuf,
    open: Cell<Option<File>>,
}

impl Attribute {
    fn new(path: PathBuf) -> Self {
        Self { path, open: Cell::default() }
    }

    fn read(&self) -> io::Result<String> {
        let attempt = |file: File| {
            // The kernel gives such a file whole in one read.
            let mut page = [0; 4096];
            let length = file.read_at(&mut page, 0)?;
            self.open.set(Some(file).filter(|file| file.as_raw_fd() <= HIGHEST_KEPT));
            Ok(String::from_utf8_lossy(&page[..length]).into())
        };
        match self.open.take().map(attempt) {
            Some(Ok(text)) => Ok(text),
            _ => attempt(File::open(&self.path)?),
        }
    }

    /// Adds up the numbers in it.
    fn sum(&self) -> u64 {
        let text = self.read().unwrap_or_default();
        text.split_whitespace().filter_map(|word| word.parse::<u32>().ok()).map(u64::from).sum()
    }
}
