//! The write probe. It runs in a child process: a thread that is stuck in the kernel would keep the
//! agent from ever exiting.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, Statvfs, fstatvfs};
use serde::{Deserialize, Serialize};

use super::mountinfo::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub finding: Finding,
    pub space: Option<Space>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    Written,
    NotAsked,
    /// The path leads to another filesystem: the mount has just gone, or the sandbox hides it.
    Elsewhere,
    /// The mount is read-only as the agent sees it, which may be the sandbox's doing.
    ReadOnlyHere,
    /// With its errno.
    Failed(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// Probes `dir`, if it is on the filesystem of `entry`. Blocks for as long as that takes.
pub fn run(dir: &Path, entry: &Entry, write: bool) -> Result<Report, String> {
    let device = entry.device;
    // These tell their free space from memory, and a child costs ten times as much as a thread.
    if !write && *entry.point == *dir && matches!(&*entry.kind, "ext4" | "xfs" | "btrfs") {
        return Ok(report(dir, device, false));
    }
    // This name still works once an upgrade has replaced the binary.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("hostkeel")
        .args(["probe", if write { "write" } else { "look" }, &device.to_string()])
        .arg(dir);
    command.env_clear().stdin(Stdio::null()).stderr(Stdio::null());
    let output = command.output().map_err(|error| format!("cannot start the probe: {error}"))?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| format!("the probe gave no answer ({})", output.status))
}

/// The body of the hidden `probe` command.
pub fn main(arguments: &[OsString]) -> ExitCode {
    let [action, device, dir] = arguments else { return ExitCode::from(2) };
    let Ok(device) = device.to_string_lossy().parse() else { return ExitCode::from(2) };
    // A wait for a dead NFS server can be ended, and so need not outlive the agent.
    let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
    close_inherited_descriptors();
    let report = report(dir.as_ref(), device, action == "write");
    serde_json::to_writer(io::stdout(), &report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn report(dir: &Path, device: u64, write: bool) -> Report {
    let mut space = None;
    let finding = probe(dir, device, write, &mut space)
        .unwrap_or_else(|error| Finding::Failed(error.raw_os_error().unwrap_or(Errno::EIO as i32)));
    Report { finding, space }
}

/// The agent's own close on exec, but those that it was started with do not.
fn close_inherited_descriptors() {
    let listing = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listing.filter_map(|link| link.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // One of them was the listing's, and is closed already.
        let _ = nix::unistd::close(descriptor);
    }
}

fn probe(dir: &Path, device: u64, write: bool, space: &mut Option<Space>) -> io::Result<Finding> {
    // All that follows goes through this descriptor, so an unmount cannot send it to the disk beneath.
    let dir = File::from(open(dir, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?);
    if dir.metadata()?.dev() != device && device_of_mount(&dir) != Some(device) {
        return Ok(Finding::Elsewhere);
    }
    let stat = fstatvfs(&dir)?;
    *space = Space::of(&stat);
    if stat.flags().contains(FsFlags::ST_RDONLY) {
        return Ok(Finding::ReadOnlyHere);
    }
    if !write {
        return Ok(Finding::NotAsked);
    }
    let flags = OFlag::O_TMPFILE | OFlag::O_EXCL | OFlag::O_WRONLY;
    let mut file = File::from(openat(&dir, ".", flags, Mode::S_IRUSR)?);
    file.write_all(&[b'k'; 4096])?;
    file.sync_data()?;
    Ok(Finding::Written)
}

/// On btrfs and overlayfs, `stat` gives another device number than the mount table does.
fn device_of_mount(file: &File) -> Option<u64> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    let id = info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?;
    let start = format!("{} ", id.trim());
    let mut lines =
        BufReader::new(File::open("/proc/self/mountinfo").ok()?).split(b'\n').map_while(Result::ok);
    let line = lines.find(|line| line.starts_with(start.as_bytes()))?;
    Some(Entry::parse(&line, &mut HashSet::new())?.device)
}
