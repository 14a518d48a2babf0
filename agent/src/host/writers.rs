//! Whether some process has a file open for writing.

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::libc::{self, c_int};

/// From fcntl.h. The libc crate lacks it.
const F_SETSIG: c_int = 10;

/// The kernel refuses a read lease on such a file. That needs no look into other processes, which
/// the unit forbids. False where leases are not allowed, as on another user's file.
pub fn has_writer(file: &File) -> bool {
    // A writer that comes while we hold the lease makes the kernel signal us. SIGURG does nothing.
    let lease =
        control(file, F_SETSIG, libc::SIGURG).and_then(|()| control(file, libc::F_SETLEASE, libc::F_RDLCK));
    let _ = control(file, libc::F_SETLEASE, libc::F_UNLCK);
    lease == Err(Errno::EAGAIN)
}

#[allow(unsafe_code)]
fn control(file: &File, command: c_int, argument: c_int) -> nix::Result<()> {
    // SAFETY: the descriptor is open, and these commands take a number, not a pointer.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) }).map(drop)
}
