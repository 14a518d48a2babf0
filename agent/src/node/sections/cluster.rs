//! The control plane's certificates, and its API server.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::node::facts::Node;
use crate::node::{Layout, Section};
use crate::remote::kubeconfig::Kubeconfig;
use crate::watch::cert::CERTIFICATE_FLAGS;

/// The names that installers give a cluster by default. They tell no two clusters apart.
const STOCK_NAMES: [&str; 4] = ["cluster.local", "default", "kubernetes", "local"];

const CONTROLLER_MANAGER: &str = "kube-controller-manager";

pub fn name(layout: &mut Layout, node: &Node) {
    let name = node.pods.first(CONTROLLER_MANAGER).and_then(|pod| pod.flag("cluster-name"));
    if let Some(name) = name.filter(|name| !STOCK_NAMES.contains(name)) {
        let setting = Section::top_level("cluster_name", name, "Every page names the cluster.");
        layout.add(setting.found_in(node.pods.files_of(&[CONTROLLER_MANAGER])));
    }
}

/// Lists the files that the manifests name, and those of `usual` that exist. A glob would also match
/// files that are left over, which expire with no harm.
pub fn certificates(layout: &mut Layout, node: &Node, usual: impl IntoIterator<Item = PathBuf>) {
    let named = node.pods.iter().flat_map(|(_, pod)| CERTIFICATE_FLAGS.map(|flag| pod.file(flag))).flatten();
    // A program that is given no certificate makes one in its --cert-dir, and never renews it.
    let self_signed = node.pods.iter().filter(|(_, pod)| pod.flag("tls-cert-file").is_none());
    let self_signed = self_signed
        .filter_map(|(_, pod)| Some(pod.file("cert-dir")?.join(pod.program).with_extension("crt")));
    let possible = usual.into_iter().chain(self_signed).chain(node.kubelet.serving_certificate.clone());
    let paths: BTreeSet<_> = named.chain(possible.filter(|path| node.files.exists(path))).collect();
    if paths.is_empty() {
        return layout.missing("the control plane's certificates: no manifest names one");
    }
    let paths = paths.iter().map(|path| glob::Pattern::escape(&path.to_string_lossy()));
    layout.add(
        Section::new("cert", "control-plane", "The certificates and kubeconfigs that are in use.")
            .list("paths", paths)
            .found_in(node.pods.iter().map(|(file, _)| file)),
    );
}

/// Where the API server listens, under an address that its certificate names if there is one.
pub fn api_server_address(node: &Node, certifies_loopback: bool) -> Option<(SocketAddr, bool)> {
    let pod = node.api_server()?;
    let port = pod.flag("secure-port").unwrap_or("6443").parse().ok()?;
    let address = |flag| pod.flag(flag)?.parse().ok().filter(|address: &IpAddr| !address.is_unspecified());
    let (advertised, loopback) = (address("advertise-address"), IpAddr::from([127, 0, 0, 1]));
    let chosen = address("bind-address").or(advertised.filter(|_| !certifies_loopback)).unwrap_or(loopback);
    let is_certified = Some(chosen) == advertised || (certifies_loopback && chosen.is_loopback());
    Some(((chosen, port).into(), is_certified))
}

/// `address` is as [`api_server_address`] gives it. `kubeconfig` is the controller manager's.
pub fn api_server(
    layout: &mut Layout,
    node: &Node,
    address: Option<(SocketAddr, bool)>,
    kubeconfig: Option<&Path>,
) {
    let Some((address, is_certified)) = address else {
        return layout.missing("the API server: it has no manifest on this node");
    };
    let reach = Section::new("reach", "apiserver", "This node's API server.");
    let reach = reach.alias(node.advertised_address());
    let reach = reach.found_in(node.pods.files_of(&["kube-apiserver", CONTROLLER_MANAGER]));
    layout.add(match kubeconfig.filter(|_| is_certified) {
        Some(path) => reach.text("url", format_args!("https://{address}/readyz")).path("kubeconfig", Some(path)),
        None => reach
            .option("Only the port is tried: /readyz needs a kubeconfig, and an address that the certificate names.")
            .text("url", format_args!("tcp://{address}")),
    });
}

/// The server in the kubelet's kubeconfig, which is usually the load balancer.
pub fn load_balancer(layout: &mut Layout, node: &Node, kubelet: Option<&Path>) {
    let Some((path, text)) = kubelet.and_then(|path| Some((path, node.files.text(path)?))) else { return };
    let Ok(Kubeconfig { server, .. }) = Kubeconfig::parse(path, &text) else {
        return node.files.problem(path, "cannot be read as a kubeconfig");
    };
    let reach = Section::new("reach", "cluster", "The API server's address that the kubelet uses.");
    let server = server.origin().ascii_serialization();
    layout.add(reach.path("kubeconfig", Some(path)).alias(Some(server)).found_in([path]));
}

/// `[kubernetes]` sends nothing by itself. The checks that use it are left for the operator to turn on.
pub fn kubernetes(layout: &mut Layout, node: &Node, controller: Option<&Path>, kubelet: Option<&Path>) {
    let Some(controller) = controller else { return };
    let about =
        "The API server's address and credentials, for [object.NAME], [attachments.NAME] and `nodes = true`.";
    layout.add(
        Section::new("kubernetes", "", about)
            .path("kubeconfig", Some(controller))
            .path("report_kubeconfig", kubelet)
            .found_in(node.pods.files_of(&[CONTROLLER_MANAGER]))
            .option("To show this node's failures in kubectl; a remediator may then replace the VM:")
            .option("report = true"),
    );
    let attachments = Section::new("attachments", "volumes", "Volumes that are on two nodes, or are stuck.");
    layout.add(attachments.warn_only().off(Some("it polls the API server, so it is yours to turn on")));
}
