//! An etcd member, and the disk that holds its data.

use std::path::{Path, PathBuf};

use crate::config::Tls;
use crate::host::disk::mountinfo::Table;
use crate::node::facts::Node;
use crate::node::{Layout, Section};

pub fn member(node: &Node, name: &str, url: &str, tls: &Tls) -> Section {
    let section = Section::new("etcd", name, "etcd's health, and whose data it holds.").text("url", url);
    let section =
        section.alias(node.advertised_address()).found_in(node.pods.files_of(&["etcd", "kube-apiserver"]));
    if url.starts_with("http://") {
        return section;
    }
    section.path("ca", tls.ca.as_deref()).path("cert", tls.cert.as_deref()).path("key", tls.key.as_deref())
}

/// The CA, certificate and key that the API server uses for etcd, or else the `usual` ones.
pub fn client_files(node: &Node, [ca, cert, key]: [PathBuf; 3]) -> Tls {
    let file = |flag, usual| node.api_server().and_then(|pod| pod.file(flag)).or(Some(usual));
    Tls {
        ca: file("etcd-cafile", ca),
        cert: file("etcd-certfile", cert),
        key: file("etcd-keyfile", key),
        insecure: false,
    }
}

/// The `usual` paths count only where no manifest tells.
pub fn encryption_config(layout: &mut Layout, node: &Node, usual: &[PathBuf]) -> Option<PathBuf> {
    let path = match node.api_server() {
        Some(pod) => pod.file("encryption-provider-config"),
        None => node.files.first_present(usual),
    };
    if path.is_none() {
        layout.missing("an encryption config: the API server names none, so no key is checked");
    }
    path
}

/// The URL to call, of those that a member listens on.
pub fn local_url(urls: &str) -> String {
    let urls = urls.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");
    urls.split(',').min_by_key(|url| !url.contains("//127.0.0.1:")).unwrap_or_default().into()
}

/// `[mount.NAME]` for a data directory. `source` is the file that names it, other than etcd's manifest.
pub fn data_directory(
    layout: &mut Layout,
    node: &Node,
    name: &str,
    path: Option<PathBuf>,
    source: Option<&Path>,
) {
    match path {
        Some(path) => layout.add(mount(node, name, &path).found_in(source)),
        None => layout.missing("etcd's data: no /mnt/master-* and no /var/lib/etcd"),
    }
}

pub fn mount(node: &Node, name: &str, path: &Path) -> Section {
    let fstab = node.files.text("/etc/fstab").unwrap_or_default();
    let mounts = node.files.text("/proc/self/mountinfo").and_then(|text| Table::parse(text.as_bytes()).ok());
    let is_mount_point =
        |dir: &&Path| lists(&fstab, dir) || mounts.as_ref().is_some_and(|table| !table.at(dir).is_empty());
    // The data often lies one level down, clear of the disk's lost+found.
    let is_for_etcd = |dir: &&Path| {
        *dir == path || ["etcd", "rancher"].iter().any(|word| dir.to_string_lossy().contains(word))
    };
    let own_disk = path.ancestors().filter(is_for_etcd).find(is_mount_point);
    let about =
        if own_disk.is_some() { "The datastore's own disk." } else { "The datastore, in a plain directory." };
    Section::new("mount", name, about)
        .text("path", glob::Pattern::escape(&own_disk.unwrap_or(path).to_string_lossy()))
        .value("dedicated", own_disk.is_some())
        .alias(node.files.real_path(path).as_deref().map(Path::display))
        .found_in(node.pods.files_of(&["etcd"]))
}

fn lists(fstab: &str, directory: &Path) -> bool {
    let lines = fstab.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.filter_map(|line| line.split_whitespace().nth(1)).any(|point| Path::new(point) == directory)
}
