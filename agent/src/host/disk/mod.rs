//! Mounts, block devices and the write probe.

pub mod block;
pub mod cloud;
pub mod feed;
pub mod fstab;
pub mod identity;
pub mod kops;
pub mod kubelet;
pub mod mountinfo;
pub mod paths;
pub mod probe;
pub mod signs;
