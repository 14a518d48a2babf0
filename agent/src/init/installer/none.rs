//! A host with no control plane, or one whose installer has not run yet.

use super::kops;
use crate::init::draft::{Draft, Section};
use crate::init::node::Node;
use crate::init::sections::{cloud, etcd, routes};

pub fn write(draft: &mut Draft, node: &Node) {
    cloud::tokens(draft, node);
    match kops::volumes(node) {
        Some(volumes) => draft.add(volumes),
        None => etcd::data_directory(draft, node, "etcd", node.files.first_present(["/var/lib/etcd"])),
    }
    routes::pod_routes(draft, node, "");
    draft.missing("etcd and the API server: no sign of kops, kubeadm, kubespray, RKE2 or k3s on this host");
    draft.missing("a backup store: add a [backup.NAME] for yours");
    for example in [
        Section::new("mount", "data", "A disk that must be mounted and writable.").text("path", "/srv/data"),
        Section::new("reach", "service", "An endpoint that must answer.").text("url", "tcp://127.0.0.1:443"),
        Section::new("backup", "local", "A directory that must keep getting new files.")
            .text("url", "file:///var/backups/")
            .text("max_age", "25h"),
    ] {
        draft.add(example.off(Some("it is only an example")));
    }
}
