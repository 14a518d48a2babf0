//! Mounts, block devices and the write probe.

use std::process::ExitCode;

/// The body of the hidden `probe` command, which runs in a child process.
pub fn probe_main(_arguments: &[std::ffi::OsString]) -> ExitCode {
    ExitCode::FAILURE
}
