//! Mounts, on real loop devices.

pub mod disk;
mod faults;
mod host;
mod identity;
mod probe;
