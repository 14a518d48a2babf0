//! The write probe. It runs in a child process: a thread that is stuck in the kernel would keep the
//! agent from ever exiting.

mod child;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
pub use child::run_if_asked;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

/// The agent's own program is the probe when it is started under this name.
const PROGRAM_NAME: &str = "hostkeel-probe";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub finding: Finding,
    pub space: Option<Space>,
    /// How long the write and its sync took.
    pub latency: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    Written,
    NotAsked,
    /// The path leads to another filesystem: the mount has just gone, or the sandbox hides it.
    Elsewhere,
    /// The mount is read-only as the agent sees it, which may be the sandbox's doing.
    ReadOnlyHere,
    Failed(#[serde(with = "errno_as_number")] Errno),
}

impl Finding {
    pub fn is_out_of_reach(self) -> bool {
        matches!(self, Self::Elsewhere | Self::Failed(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// As `df` counts: without the blocks that are reserved for root.
    pub free_ratio: f64,
    pub free_inodes: u64,
    /// Zero on btrfs, which has no fixed number.
    pub total_inodes: u64,
}

impl Space {
    pub fn free_inode_ratio(&self) -> Option<f64> {
        (self.total_inodes > 0).then(|| self.free_inodes as f64 / self.total_inodes as f64)
    }
}

/// Probes `dir`, if it is on the filesystem of `device`. Blocks for as long as that takes.
pub fn run(dir: &Path, device: u64, write: bool) -> anyhow::Result<Report> {
    // This path leads to the running program even after an upgrade has replaced its file.
    let output = Command::new("/proc/self/exe")
        .arg0(PROGRAM_NAME)
        .arg(if write { "write" } else { "look" })
        .arg(device.to_string())
        .arg(dir)
        .env_clear()
        .current_dir("/")
        .stderr(Stdio::null())
        .output()
        .context("cannot start the probe")?;
    ensure!(output.status.success(), "the probe ended with {}", output.status);
    serde_json::from_slice(&output.stdout).context("the probe gave no answer")
}

mod errno_as_number {
    use nix::errno::Errno;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(errno: &Errno, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i32(*errno as i32)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Errno, D::Error> {
        i32::deserialize(deserializer).map(Errno::from_raw)
    }
}
