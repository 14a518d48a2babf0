//! Where etcd keeps its data.

use std::path::{Path, PathBuf};

use super::Installer;
use super::files::Files;
use super::pod::Pods;
use crate::host::disk::mountinfo::Table;

pub enum Volumes {
    /// kops mounts one volume for each etcd, as `master-*` in this directory.
    Kops {
        directory: &'static str,
        count: usize,
    },
    DataDirectory {
        path: PathBuf,
        dedicated: bool,
    },
}

impl Volumes {
    pub(super) fn find(files: &Files, pods: &Pods, installer: Option<Installer>) -> Option<Self> {
        let mounted =
            |directory| files.names(directory).iter().filter(|name| name.starts_with("master-")).count();
        let (in_mnt, in_disks) = (mounted("/mnt"), mounted("/mnt/disks"));
        if installer == Some(Installer::Kops) || in_mnt + in_disks > 0 {
            // etcd-manager prefers /mnt/disks wherever that exists.
            let (directory, present) = if in_disks > 0 || (in_mnt == 0 && files.exists("/mnt/disks")) {
                ("/mnt/disks", in_disks)
            } else {
                ("/mnt", in_mnt)
            };
            let mut managed: Vec<_> = pods.all("etcd-manager").map(|pod| pod.flag("cluster-name")).collect();
            managed.sort();
            managed.dedup();
            let count = [managed.len(), present].into_iter().max().filter(|&count| count > 0)?;
            return Some(Self::Kops { directory, count });
        }
        let path = pods.first("etcd").and_then(|pod| pod.file("data-dir"));
        let path = path.or_else(|| files.first_present(&["/var/lib/etcd"]))?;
        // The data often lies one level down, clear of the disk's lost+found.
        let is_for_etcd = |dir: &&Path| *dir == path || dir.to_string_lossy().contains("etcd");
        let (fstab, mounts) =
            (files.text("/etc/fstab").unwrap_or_default(), files.text("/proc/self/mountinfo"));
        let mounts = mounts.and_then(|text| Table::parse(text.as_bytes()).ok());
        let is_mount_point = |dir: &&Path| {
            lists(&fstab, dir) || mounts.as_ref().is_some_and(|table| !table.at(dir).is_empty())
        };
        let own_disk = path.ancestors().filter(is_for_etcd).find(is_mount_point);
        Some(Self::DataDirectory { dedicated: own_disk.is_some(), path: own_disk.unwrap_or(&path).into() })
    }
}

fn lists(fstab: &str, directory: &Path) -> bool {
    let lines = fstab.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.filter_map(|line| line.split_whitespace().nth(1)).any(|point| Path::new(point) == directory)
}
