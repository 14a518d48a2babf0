//! A host with no control plane, or one whose installer has not run yet.

use super::kops;
use crate::node::facts::Node;
use crate::node::sections::{cloud, etcd, routes};
use crate::node::{Layout, Role, Section};

pub fn write(layout: &mut Layout, node: &Node) {
    cloud::tokens(layout, node);
    let directory = || Some(etcd::mount(node, "etcd", &node.files.first_present(["/var/lib/etcd"])?));
    match kops::volumes(node).or_else(directory) {
        // With no control plane here, it may be left over.
        Some(mount) => layout.add(mount.role(Role::ForOperator)),
        None => layout.missing("etcd's data: no /mnt/master-* and no /var/lib/etcd"),
    }
    routes::pod_routes(layout, node, "");
    layout.missing("etcd and the API server: no sign of kops, kubeadm, kubespray, RKE2 or k3s on this host");
    layout.missing("a backup store: add a [backup.NAME] for yours");
    for example in [
        Section::new("mount", "data", "A disk that must be mounted and writable.").text("path", "/srv/data"),
        Section::new("reach", "service", "An endpoint that must answer.").text("url", "tcp://127.0.0.1:443"),
        Section::new("backup", "local", "A directory that must keep getting new files.")
            .text("url", "file:///var/backups/")
            .text("max_age", "25h"),
    ] {
        layout.add(example.off(Some("it is only an example")));
    }
}
