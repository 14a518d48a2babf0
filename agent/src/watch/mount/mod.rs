//! `[mount.NAME]`, and the host's other disks.
//!
//! A survey of the mount table says which filesystems there are, and a `Volume` follows each.

pub mod config;
mod fitness;
mod host;
mod host_disks;
mod placement;
mod section;
mod survey;
mod volume;

pub(super) use host::HostWatcher;
pub(super) use section::MountWatcher;

const KERNEL_LOG: &str = "Look for a stalled disk or a frozen filesystem in `journalctl -k`";
