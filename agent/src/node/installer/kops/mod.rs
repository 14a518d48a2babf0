//! kops, which runs one etcd-manager for each etcd cluster.

mod backups;
mod consumers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::host::disk::kops::volume_prefix;
use crate::host::static_pod::Pod;
use crate::node::facts::{Files, Node, Pods};
use crate::node::sections::{cloud, cluster, etcd, routes};
use crate::node::{Layout, Section};

/// The API server's files for etcd: from kops 1.22, and before it.
const CLIENT_DIRECTORIES: [&str; 2] =
    ["/srv/kubernetes/kube-apiserver", "/etc/kubernetes/pki/kube-apiserver"];

const ENCRYPTION_CONFIGS: [&str; 3] = [
    "/srv/kubernetes/kube-apiserver/encryptionconfig.yaml",
    "/srv/kubernetes/encryptionconfig.yaml",
    "/etc/kubernetes/encryptionconfig.yaml",
];

const CONTROLLER_KUBECONFIG: &str = "/var/lib/kube-controller-manager/kubeconfig";

/// Beside those that flags name. The kubeconfigs of the scheduler and of kube-proxy are named in config files.
const CERTIFICATES: [&str; 7] = [
    CONTROLLER_KUBECONFIG,
    "/etc/kubernetes/kops-controller/kops-controller.crt",
    "/etc/kubernetes/kube-apiserver-healthcheck/secrets/client.crt",
    "/srv/kubernetes/kubelet-server.crt",
    "/var/lib/kube-proxy/kubeconfig",
    "/var/lib/kube-scheduler/kubeconfig",
    "/var/lib/kubelet/kubeconfig",
];

/// etcd-manager signs its own and etcd's certificates with these, each time that it starts.
const MANAGER_CAS: [&str; 3] = ["etcd-clients-ca.crt", "etcd-manager-ca.crt", "etcd-peers-ca.crt"];

/// These share the API server's CA. Any other, such as Cilium's, has its own.
const API_SERVER_CLUSTERS: [(&str, u16); 3] = [("main", 4001), ("events", 4002), ("leases", 4004)];

/// An etcd-manager, under the name that the cluster spec gives its etcd.
struct Manager<'a> {
    name: &'a str,
    cluster_name: &'a str,
    pod: &'a Pod,
    file: &'a Path,
}

pub fn is_here(files: &Files, pods: &Pods) -> bool {
    pods.first("etcd-manager").is_some() || files.first_present(CLIENT_DIRECTORIES).is_some()
}

pub fn write(layout: &mut Layout, node: &Node) {
    let managers = managers(node);
    layout.add(Section::top_level("startup_grace", "15m", "kops mounts etcd's volumes minutes after boot."));
    cloud::tokens(layout, node);
    match volumes(node) {
        Some(volumes) => layout.add(volumes),
        None => layout.missing("etcd's data: no /mnt/master-*"),
    }
    members(layout, node, &managers);
    backups::write(layout, node, &managers);
    let directories =
        managers.iter().map(|manager| format!("/etc/kubernetes/pki/etcd-manager-{}", manager.name));
    let authorities =
        directories.flat_map(|directory| MANAGER_CAS.map(|name| Path::new(&directory).join(name)));
    cluster::certificates(layout, node, authorities.chain(CERTIFICATES.map(PathBuf::from)));
    let kubeconfig = node.file_of("kube-controller-manager", "kubeconfig", CONTROLLER_KUBECONFIG);
    cluster::api_server(layout, node, cluster::api_server_address(node, true), kubeconfig.as_deref());
    cluster::kubernetes(layout, node, kubeconfig.as_deref(), node.kubelet.kubeconfig.as_deref());
    routes::pod_routes(layout, node, "");
    consumers::write(layout, node, &managers);
}

/// The main one first.
fn managers<'a>(node: &'a Node) -> Vec<Manager<'a>> {
    let found = node.pods.all("etcd-manager").filter_map(|(file, pod)| {
        let cluster_name = pod.flag("cluster-name")?;
        let name = cluster_name.strip_prefix("etcd-").unwrap_or("main");
        Some(((name != "main", name), Manager { name, cluster_name, pod, file }))
    });
    BTreeMap::from_iter(found).into_values().collect()
}

pub fn volumes(node: &Node) -> Option<Section> {
    let provider = node.pods.first("etcd-manager").and_then(|pod| pod.flag("volume-provider"));
    let prefix = volume_prefix(provider);
    let mounted =
        |directory| node.files.names(directory).iter().filter(|name| name.starts_with(prefix)).count();
    let (in_mnt, in_disks) = (mounted("/mnt"), mounted("/mnt/disks"));
    // etcd-manager prefers /mnt/disks wherever that exists.
    let prefers_disks = in_disks > 0 || (in_mnt == 0 && node.files.exists("/mnt/disks"));
    let (directory, present) = if prefers_disks { ("/mnt/disks", in_disks) } else { ("/mnt", in_mnt) };
    // Each etcd-manager mounts one volume. The directory of a replaced volume stays behind.
    let count = [managers(node).len(), present].into_iter().find(|&count| count > 0)?;
    let section = Section::new("mount", "etcd", "One volume for each etcd.")
        .text("path", format_args!("{directory}/{prefix}*"))
        .value("count", count)
        .found_in(node.pods.files_of(&["etcd-manager"]));
    Some(section.guess((present == 0).then_some("no volume is mounted yet, so this is the usual place")))
}

fn members(layout: &mut Layout, node: &Node, managers: &[Manager]) {
    let directory = node.files.first_present(CLIENT_DIRECTORIES).unwrap_or(CLIENT_DIRECTORIES[0].into());
    let usual = ["etcd-ca.crt", "etcd-client.crt", "etcd-client.key"].map(|name| directory.join(name));
    let tls = etcd::client_files(node, usual);
    let encryption = etcd::encryption_config(layout, node, &ENCRYPTION_CONFIGS.map(PathBuf::from));
    let member = |name: &str, url: Option<String>| {
        let usual_port = API_SERVER_CLUSTERS.iter().find(|(known, _)| *known == name).map(|(_, port)| *port);
        let guess = url.is_none().then_some("no manifest gives its port, so this is the usual one");
        let url = url.unwrap_or_else(|| format!("https://127.0.0.1:{}", usual_port.unwrap_or(4003)));
        let has_own_ca = usual_port.is_none() && url.starts_with("https:");
        etcd::member(node, name, &url, &tls)
            .path("encryption_config", encryption.as_deref().filter(|_: &&Path| name == "main"))
            .guess(guess)
            .off(has_own_ca.then_some("the API server's certificates are not this etcd's; fill in its own"))
    };
    if managers.is_empty() {
        layout.add(member(
            "main",
            node.api_server().and_then(|pod| pod.flag("etcd-servers")).map(etcd::local_url),
        ));
    }
    for manager in managers {
        layout.add(
            member(manager.name, manager.url())
                .found_in([manager.file])
                .option(
                    "Only etcd's container resolves the members' names, so a restart needs their addresses:",
                )
                .option(r#"peers = ["192.0.2.4", "192.0.2.5", "192.0.2.6"]"#),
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
