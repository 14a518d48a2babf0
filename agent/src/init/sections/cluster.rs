//! The control plane's certificates, and its API server.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::init::draft::{Draft, Section};
use crate::init::node::Node;

const CERTIFICATE_FLAGS: [&str; 12] = [
    "cert-file",
    "client-ca-file",
    "etcd-cafile",
    "etcd-certfile",
    "kubeconfig",
    "kubelet-client-certificate",
    "peer-cert-file",
    "peer-trusted-ca-file",
    "proxy-client-cert-file",
    "requestheader-client-ca-file",
    "tls-cert-file",
    "trusted-ca-file",
];

/// Lists the files that the manifests name, and those of `usual` that exist. A glob would also match
/// files that are left over, which expire with no harm.
pub fn certificates(draft: &mut Draft, node: &Node, usual: impl IntoIterator<Item = PathBuf>) {
    let named = node.pods.iter().flat_map(|pod| CERTIFICATE_FLAGS.map(|flag| pod.file(flag))).flatten();
    let paths: BTreeSet<_> = named.chain(usual.into_iter().filter(|path| node.files.exists(path))).collect();
    if paths.is_empty() {
        return draft.missing("the control plane's certificates: no manifest names one");
    }
    let paths = paths.iter().map(|path| glob::Pattern::escape(&path.to_string_lossy()));
    draft.add(
        Section::new("cert", "control-plane", "The certificates and kubeconfigs that are in use.")
            .list("paths", paths),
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
pub fn api_server(draft: &mut Draft, address: Option<(SocketAddr, bool)>, kubeconfig: Option<&Path>) {
    let Some((address, is_certified)) = address else {
        return draft.missing("the API server: it has no manifest on this node");
    };
    let reach = Section::new("reach", "apiserver", "This node's API server.");
    draft.add(match kubeconfig.filter(|_| is_certified) {
        Some(path) => reach.text("url", format_args!("https://{address}/readyz")).path("kubeconfig", Some(path)),
        None => reach
            .line("# Only the port is tried: /readyz needs a kubeconfig, and an address that the certificate names.")
            .text("url", format_args!("tcp://{address}")),
    });
}

/// `[kubernetes]` sends nothing by itself. The checks that use it are left for the operator to turn on.
pub fn kubernetes(draft: &mut Draft, controller: Option<&Path>, kubelet: Option<&Path>) {
    let Some(controller) = controller else { return };
    let about =
        "The API server's address and credentials, for [object.NAME], [attachments.NAME] and `nodes = true`.";
    draft.add(
        Section::new("kubernetes", "", about)
            .path("kubeconfig", Some(controller))
            .path("report_kubeconfig", kubelet)
            .line("# To show this node's failures in kubectl; a remediator may then replace the VM:")
            .line("# report = true"),
    );
    let attachments = Section::new("attachments", "volumes", "Volumes that are on two nodes, or are stuck.");
    draft.add(attachments.warn_only().off(Some("it polls the API server, so it is yours to turn on")));
}
