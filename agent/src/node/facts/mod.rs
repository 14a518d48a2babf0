//! What is on this node, going by local files alone. Every path is as the node itself sees it.

mod azure;
mod cloud;
mod files;
mod kubelet;
mod pods;
mod unit;

use std::path::PathBuf;

pub use self::azure::Azure;
pub use self::cloud::{Cloud, OpenStack};
pub use self::files::{FileRecord, Files};
pub use self::kubelet::Kubelet;
pub use self::pods::Pods;
pub use self::unit::Unit;
use crate::host::static_pod::Pod;

pub struct Node<'a> {
    pub files: Files<'a>,
    pub pods: Pods,
    pub kubelet: Kubelet,
    pub cloud: Option<Cloud>,
}

impl Node<'_> {
    pub fn api_server(&self) -> Option<&Pod> {
        self.pods.first("kube-apiserver")
    }

    pub fn advertised_address(&self) -> Option<&str> {
        self.api_server()?.flag("advertise-address")
    }

    /// The file that a program's flag names, or else `usual` if that exists.
    pub fn file_of(&self, program: &str, flag: &str, usual: impl Into<PathBuf>) -> Option<PathBuf> {
        let named = self.pods.first(program).and_then(|pod| pod.file(flag));
        named.or_else(|| self.files.first_present([usual.into()]))
    }

    /// In lower case, as the kubelet names its Node.
    pub fn host_name(&self) -> Option<String> {
        Some(self.files.text("/etc/hostname")?.trim().to_lowercase())
    }
}
