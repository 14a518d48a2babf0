//! The write probe. It runs in a child process: a thread that is stuck in the kernel would keep the
//! agent from ever exiting.

mod child;
mod stack;
#[cfg(test)]
mod tests;

use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use nix::errno::Errno;
use nix::sys::stat::major;
use nix::sys::statvfs::Statvfs;

use self::child::Request;
use super::mountinfo::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    pub finding: Finding,
    pub space: Option<Space>,
    /// How long the write and its sync took.
    pub latency: Option<Duration>,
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

impl Finding {
    pub fn is_out_of_reach(self) -> bool {
        matches!(self, Self::Elsewhere | Self::Failed(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP))
    }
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
pub fn run(dir: &Path, device: u64, write: bool) -> anyhow::Result<Report> {
    let dir = CString::new(dir.as_os_str().as_bytes())?;
    // Where the kernel makes the device's number up, as on btrfs and overlayfs, `stat` may give another.
    let mounts = if major(device) == 0 { own_mounts(device) } else { Ok(Vec::new()) };
    let mounts = mounts.context("cannot read the mount table in /proc")?;
    child::run(&Request { dir, device, mounts, write })
}

/// The ids differ from those in the host's table, since the agent has a mount namespace of its own.
fn own_mounts(device: u64) -> io::Result<Vec<u32>> {
    let table = Table::parse(BufReader::new(File::open("/proc/self/mountinfo")?))?;
    Ok(table.entries().iter().filter(|entry| entry.device == device).map(|entry| entry.id).collect())
}
