//! kubeadm, which Cluster API runs too.

use std::path::{Path, PathBuf};

use url::Url;

use crate::config::Tls;
use crate::node::Layout;
use crate::node::facts::{Files, Node, Pods};
use crate::node::sections::{cloud, cluster, etcd, programs, routes};

const CERTIFICATES: [&str; 10] = [
    "apiserver-etcd-client.crt",
    "apiserver-kubelet-client.crt",
    "apiserver.crt",
    "ca.crt",
    "etcd/ca.crt",
    "etcd/healthcheck-client.crt",
    "etcd/peer.crt",
    "etcd/server.crt",
    "front-proxy-ca.crt",
    "front-proxy-client.crt",
];

/// super-admin.conf is not among them, since kubeadm advises to move it off the node.
const KUBECONFIGS: [&str; 4] = ["admin.conf", "controller-manager.conf", "kubelet.conf", "scheduler.conf"];

pub fn is_here(files: &Files, pods: &Pods) -> bool {
    pods.first("etcd").or(pods.first("kube-apiserver")).is_some() || files.exists("/etc/kubernetes/pki/etcd")
}

pub fn write(layout: &mut Layout, node: &Node) {
    cloud::tokens(layout, node);
    member(layout, node);
    control_plane(layout, node, Vec::new());
}

/// The member that runs as a static pod, or else one of those that the API server uses.
pub fn member(layout: &mut Layout, node: &Node) {
    etcd::data_directory(layout, node, "etcd", node.file_of("etcd", "data-dir", "/var/lib/etcd"), None);
    let own = node
        .pods
        .first("etcd")
        .and_then(|pod| pod.flag("listen-client-http-urls").or(pod.flag("listen-client-urls")));
    let (url, guess) = match (own, node.api_server().and_then(|pod| pod.flag("etcd-servers"))) {
        (Some(urls), _) => (etcd::local_url(urls), None),
        (None, Some(servers)) => match servers.split(',').find(|server| is_this_host(node, server)) {
            Some(server) => {
                programs::service(layout, node, "etcd", None);
                (server.into(), None)
            }
            None => (
                etcd::local_url(servers),
                Some("none of --etcd-servers is this host, so this watches the first"),
            ),
        },
        (None, None) => (
            "https://127.0.0.1:2379".into(),
            Some("no manifest gives etcd's address, so this is the usual one"),
        ),
    };
    let encryption = etcd::encryption_config(layout, node, &[]);
    let member = etcd::member(node, "main", &url, &client_files(node));
    layout.add(member.path("encryption_config", encryption.as_deref()).guess(guess));
}

/// All that follows the etcd sections. `certificates` are more files that are in use.
pub fn control_plane(layout: &mut Layout, node: &Node, certificates: Vec<PathBuf>) {
    let (directory, pki) = (Path::new("/etc/kubernetes"), pki(node));
    let usual = CERTIFICATES
        .map(|name| pki.join(name))
        .into_iter()
        .chain(KUBECONFIGS.map(|name| directory.join(name)));
    cluster::certificates(layout, node, usual.chain(certificates));
    let kubeconfig =
        node.file_of("kube-controller-manager", "kubeconfig", directory.join("controller-manager.conf"));
    cluster::api_server(layout, node, cluster::api_server_address(node, false), kubeconfig.as_deref());
    cluster::kubernetes(layout, node, kubeconfig.as_deref(), node.kubelet.kubeconfig.as_deref());
    routes::pod_routes(layout, node, "");
    layout.missing("a backup store: this installer schedules no backups; add a [backup.NAME] for yours");
}

fn pki(node: &Node) -> PathBuf {
    let ca = node.api_server().and_then(|pod| pod.file("client-ca-file"));
    ca.as_deref().and_then(Path::parent).unwrap_or("/etc/kubernetes/pki".as_ref()).into()
}

/// The API server's, or else those that kubeadm makes for a member's own health check.
fn client_files(node: &Node) -> Tls {
    let pki = pki(node);
    let has_only_spare = !node.files.exists(pki.join("apiserver-etcd-client.crt"))
        && node.files.exists(pki.join("etcd/healthcheck-client.crt"));
    let client = pki.join(if has_only_spare { "etcd/healthcheck-client" } else { "apiserver-etcd-client" });
    etcd::client_files(
        node,
        [pki.join("etcd/ca.crt"), client.with_extension("crt"), client.with_extension("key")],
    )
}

fn is_this_host(node: &Node, url: &str) -> bool {
    let Some(host) =
        Url::parse(url).ok().and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_owned()))
    else {
        return false;
    };
    ["127.0.0.1", "::1", "localhost"].into_iter().chain(node.advertised_address()).any(|own| own == host)
        || node.host_name().is_some_and(|name| host == name || host.starts_with(&format!("{name}.")))
}
