//! kops, which runs one etcd-manager for each etcd cluster.

mod backups;
mod consumers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::host::static_pod::Pod;
use crate::init::draft::{Draft, Section};
use crate::init::node::{Files, Node, Pods};
use crate::init::sections::{cloud, cluster, etcd, routes};

/// The API server's files for etcd: from kops 1.22, and before it.
const CLIENT_DIRECTORIES: [&str; 2] =
    ["/srv/kubernetes/kube-apiserver", "/etc/kubernetes/pki/kube-apiserver"];

const ENCRYPTION_CONFIGS: [&str; 3] = [
    "/srv/kubernetes/kube-apiserver/encryptionconfig.yaml",
    "/srv/kubernetes/encryptionconfig.yaml",
    "/etc/kubernetes/encryptionconfig.yaml",
];

const CONTROLLER_KUBECONFIG: &str = "/var/lib/kube-controller-manager/kubeconfig";
const KUBELET_KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";

/// These share the API server's CA. Any other, such as Cilium's, has its own.
const API_SERVER_CLUSTERS: [(&str, u16); 3] = [("main", 4001), ("events", 4002), ("leases", 4004)];

/// An etcd-manager, under the name that the cluster spec gives its etcd.
struct Manager<'a> {
    name: &'a str,
    cluster_name: &'a str,
    pod: &'a Pod,
}

pub fn is_here(files: &Files, pods: &Pods) -> bool {
    pods.first("etcd-manager").is_some() || files.first_present(CLIENT_DIRECTORIES).is_some()
}

pub fn write(draft: &mut Draft, node: &Node) {
    let managers = managers(node);
    draft.startup_grace("kops mounts etcd's volumes minutes after boot.");
    cloud::tokens(draft, node);
    match volumes(node) {
        Some(volumes) => draft.add(volumes),
        None => draft.missing("etcd's data: no /mnt/master-*"),
    }
    members(draft, node, &managers);
    backups::write(draft, node, &managers);
    let usual = [CONTROLLER_KUBECONFIG, KUBELET_KUBECONFIG, "/var/lib/kube-scheduler/kubeconfig"];
    cluster::certificates(draft, node, usual.map(PathBuf::from));
    let kubeconfig = node.file_of("kube-controller-manager", "kubeconfig", CONTROLLER_KUBECONFIG);
    cluster::api_server(draft, cluster::api_server_address(node, true), kubeconfig.as_deref());
    let kubelet = node.files.first_present([KUBELET_KUBECONFIG]);
    cluster::kubernetes(draft, kubeconfig.as_deref(), kubelet.as_deref());
    routes::pod_routes(draft, node, "");
    consumers::write(draft, node, &managers);
}

/// The main one first.
fn managers<'a>(node: &'a Node) -> Vec<Manager<'a>> {
    let found = node.pods.all("etcd-manager").filter_map(|pod| {
        let cluster_name = pod.flag("cluster-name")?;
        let name = cluster_name.strip_prefix("etcd-").unwrap_or("main");
        Some(((name != "main", name), Manager { name, cluster_name, pod }))
    });
    BTreeMap::from_iter(found).into_values().collect()
}

pub fn volumes(node: &Node) -> Option<Section> {
    let mounted =
        |directory| node.files.names(directory).iter().filter(|name| name.starts_with("master-")).count();
    let (in_mnt, in_disks) = (mounted("/mnt"), mounted("/mnt/disks"));
    // etcd-manager prefers /mnt/disks wherever that exists.
    let prefers_disks = in_disks > 0 || (in_mnt == 0 && node.files.exists("/mnt/disks"));
    let (directory, present) = if prefers_disks { ("/mnt/disks", in_disks) } else { ("/mnt", in_mnt) };
    let count = Some(present.max(managers(node).len())).filter(|&count| count > 0)?;
    let section = Section::new("mount", "etcd", "One volume for each etcd.")
        .text("path", format_args!("{directory}/master-*"))
        .line(format_args!("count = {count}"));
    Some(section.guess((present == 0).then_some("no volume is mounted yet, so this is the usual place")))
}

fn members(draft: &mut Draft, node: &Node, managers: &[Manager]) {
    let directory = node.files.first_present(CLIENT_DIRECTORIES).unwrap_or(CLIENT_DIRECTORIES[0].into());
    let usual = ["etcd-ca.crt", "etcd-client.crt", "etcd-client.key"].map(|name| directory.join(name));
    let tls = etcd::client_files(node, usual);
    let encryption = etcd::encryption_config(draft, node, &ENCRYPTION_CONFIGS.map(PathBuf::from));
    let member = |name: &str, url: Option<String>| {
        let usual_port = API_SERVER_CLUSTERS.iter().find(|(known, _)| *known == name).map(|(_, port)| *port);
        let guess = url.is_none().then_some("no manifest gives its port, so this is the usual one");
        let url = url.unwrap_or_else(|| format!("https://127.0.0.1:{}", usual_port.unwrap_or(4003)));
        let has_own_ca = usual_port.is_none() && url.starts_with("https:");
        etcd::member(name, &url, &tls)
            .path("encryption_config", encryption.as_deref().filter(|_: &&Path| name == "main"))
            .guess(guess)
            .off(has_own_ca.then_some("the API server's certificates are not this etcd's; fill in its own"))
    };
    if managers.is_empty() {
        draft.add(member(
            "main",
            node.api_server().and_then(|pod| pod.flag("etcd-servers")).map(etcd::local_url),
        ));
    }
    for manager in managers {
        draft.add(
            member(manager.name, manager.url())
                .line("# Only etcd's container resolves the members' names, so a restart needs their addresses:")
                .line(r#"# peers = ["192.0.2.4", "192.0.2.5", "192.0.2.6"]"#),
        );
    }
}

impl Manager<'_> {
    fn url(&self) -> Option<String> {
        // With this variable, the usual port serves only gRPC.
        if let Some(urls) = self.pod.variable("ETCD_LISTEN_CLIENT_HTTP_URLS") {
            return Some(etcd::local_url(urls));
        }
        let (scheme, rest) = self.pod.flag("client-urls")?.split_once("://")?;
        Some(format!("{scheme}://127.0.0.1:{}", rest.rsplit(':').next()?))
    }

    /// The date in its image's tag, as in `v3.0.20241012`.
    fn build_date(&self) -> Option<u32> {
        self.pod.image.split_once("3.0.")?.1.get(..8)?.parse().ok()
    }
}
