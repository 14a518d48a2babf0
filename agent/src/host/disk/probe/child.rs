//! The probe's child process.
//!
//! It shares the agent's memory, as the child of `posix_spawn` does, and starts no program: that
//! would cost more than the probe itself. It may be killed at any point while the agent lives on, so
//! nothing that it runs may allocate, lock or panic.

use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Instant;

use anyhow::{Context, anyhow};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::libc;
use nix::sched::{CloneFlags, clone};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{close, fdatasync, read, write};

use super::stack::Stack;
use super::{Finding, Report, Space};

pub struct Request {
    pub dir: CString,
    pub device: u64,
    /// The ids of the filesystem's mounts, as the agent sees them, where `stat` may not tell it.
    pub mounts: Vec<u32>,
    pub write: bool,
}

/// Blocks until the child has ended.
#[allow(unsafe_code)]
pub fn run(request: &Request) -> anyhow::Result<Report> {
    let failed = |errno: Errno| anyhow!("cannot start the probe: {}", errno.desc());
    let (mut stack, mut report) = (Stack::new().map_err(failed)?, None);
    // The child inherits this mask, and so never runs the agent's handlers.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(failed)?;
    let body = Box::new(|| {
        report = Some(main(request));
        0
    });
    // SAFETY: CLONE_VFORK holds this thread until the child has ended, so the child alone uses the
    // stack, the borrows and the thread's locals. Only a fatal signal, which ends the agent, cuts that
    // short; the memory then stays for the child. The stack is ample, and `main` keeps the rule above.
    let child =
        unsafe { clone(body, stack.as_mut_slice(), CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK, None) };
    let _ = mask.thread_set_mask();
    match waitpid(child.map_err(failed)?, Some(WaitPidFlag::__WALL)) {
        Ok(WaitStatus::Signaled(_, signal, _)) => Err(anyhow!("the probe was ended by {signal}")),
        _ => report.context("the probe gave no answer")?.map_err(failed),
    }
}

fn main(request: &Request) -> nix::Result<Report> {
    let _ = prctl::set_name(c"hostkeel-probe");
    // A wait for a dead NFS server can be ended, and so need not outlive the agent.
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    close_descriptors()?;
    let mut space = None;
    let started = Instant::now();
    let finding = probe(request, &mut space).unwrap_or_else(Finding::Failed);
    Ok(Report { finding, space, latency: (finding == Finding::Written).then(|| started.elapsed()) })
}

/// A child that is stuck must not hold the agent's lock or its ports.
#[allow(unsafe_code)]
fn close_descriptors() -> nix::Result<()> {
    // SAFETY: the call takes no pointer, and the descriptors are the child's own copies.
    if unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) } == 0 {
        return Ok(());
    }
    // Before Linux 5.9, or under an old systemd's filter.
    for descriptor in 0..number_in(c"/proc/self/status", "FDSize:")? {
        let _ = close(descriptor as RawFd);
    }
    Ok(())
}

fn probe(request: &Request, space: &mut Option<Space>) -> nix::Result<Finding> {
    // All that follows goes through this descriptor, so an unmount cannot send it to the disk beneath.
    let dir = open(&*request.dir, OFlag::O_PATH, Mode::empty())?;
    if fstat(&dir)?.st_dev != request.device && !mount_id(&dir).is_some_and(|id| request.mounts.contains(&id))
    {
        return Ok(Finding::Elsewhere);
    }
    let stat = fstatvfs(&dir)?;
    *space = Space::of(&stat);
    if stat.flags().contains(FsFlags::ST_RDONLY) {
        return Ok(Finding::ReadOnlyHere);
    }
    if !request.write {
        return Ok(Finding::NotAsked);
    }
    let file = openat(&dir, c".", OFlag::O_TMPFILE | OFlag::O_EXCL | OFlag::O_WRONLY, Mode::S_IRUSR)?;
    let mut rest: &[u8] = &[b'k'; 4096];
    while !rest.is_empty() {
        let written = write(&file, rest)?;
        rest = rest.get(written..).filter(|_| written > 0).ok_or(Errno::EIO)?;
    }
    fdatasync(&file)?;
    Ok(Finding::Written)
}

fn mount_id(file: &OwnedFd) -> Option<u32> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/self/fdinfo/{}", file.as_raw_fd()).ok()?;
    number_in(CStr::from_bytes_until_nul(&path).ok()?, "mnt_id:").ok()
}

/// The number after `key`, near the start of a file in /proc.
fn number_in(path: &CStr, key: &str) -> nix::Result<u32> {
    let mut start = [0; 512];
    read(open(path, OFlag::O_RDONLY, Mode::empty())?, &mut start)?;
    let mut lines = start.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
    lines.find_map(|line| line.strip_prefix(key)?.trim().parse().ok()).ok_or(Errno::ENOENT)
}
