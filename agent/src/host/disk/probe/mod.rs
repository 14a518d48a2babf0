//! The write probe. It runs in a child process: a thread that is stuck in the kernel would keep the
//! agent from ever exiting.

mod child;
#[cfg(test)]
mod tests;

use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::stat::major;
use nix::sys::statvfs::Statvfs;

use self::child::Order;
use super::mountinfo::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    pub finding: Finding,
    pub space: Option<Space>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Written,
    NotAsked,
    /// The path leads to another filesystem: the mount has just gone, or the sandbox hides it.
    Elsewhere,
    /// The mount is read-only as the agent sees it, which may be the sandbox's doing.
    ReadOnlyHere,
    Failed(Errno),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Space {
    pub free_bytes: u64,
    /// As `df` counts: without the blocks that are reserved for root.
    pub free_ratio: f64,
    /// btrfs has no fixed number of inodes.
    pub free_inode_ratio: Option<f64>,
}

impl Space {
    fn of(stat: &Statvfs) -> Option<Self> {
        let usable = stat.blocks().saturating_sub(stat.blocks_free()).saturating_add(stat.blocks_available());
        let ratio = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        Some(Self {
            free_bytes: stat.blocks_available().saturating_mul(stat.fragment_size()),
            free_ratio: ratio(stat.blocks_available(), usable)?,
            free_inode_ratio: ratio(stat.files_free(), stat.files()),
        })
    }
}

/// Probes `dir`, if it is on the filesystem of `device`. Blocks for as long as that takes.
pub fn run(dir: &Path, device: u64, write: bool) -> Result<Report, String> {
    let dir = CString::new(dir.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // Where the kernel makes the device's number up, as on btrfs and overlayfs, `stat` may give another.
    let mounts = if major(device) == 0 { own_mounts(device) } else { Ok(Vec::new()) };
    let mounts = mounts.map_err(|error| format!("cannot read the mount table in /proc: {error}"))?;
    child::run(&Order { dir, device, mounts, write })
}

/// The ids differ from those in the host's table, since the agent has a mount namespace of its own.
fn own_mounts(device: u64) -> io::Result<Vec<u32>> {
    let table = Table::parse(BufReader::new(File::open("/proc/self/mountinfo")?))?;
    Ok(table.entries().iter().filter(|entry| entry.device == device).map(|entry| entry.id).collect())
}
