//! How each installer renews its certificates.

use super::expiry::Found;
use crate::remote::tls::Certificate;

/// The leaves of `kubeadm certs renew all`, apart from etcd's two that are named after the host.
const KUBEADM_NAMES: [&str; 9] = [
    "front-proxy-client",
    "kube-apiserver",
    "kube-apiserver-etcd-client",
    "kube-apiserver-kubelet-client",
    "kube-etcd-healthcheck-client",
    "kubernetes-admin",
    "kubernetes-super-admin",
    "system:kube-controller-manager",
    "system:kube-scheduler",
];

const KOPS_PATHS: [&str; 5] = [
    "/srv/kubernetes/",
    "/var/lib/kube-",
    "/var/lib/kubelet/kubeconfig",
    "/etc/kubernetes/pki/etcd-manager-",
    "/etc/kubernetes/pki/kube-apiserver/",
];

fn common_name(certificate: &Certificate) -> &str {
    certificate.subject.split([',', '+']).find_map(|part| part.trim().strip_prefix("CN=")).unwrap_or_default()
}

/// No program renews these, however short their life is.
pub fn is_made_by_kubeadm(certificate: &Certificate) -> bool {
    KUBEADM_NAMES.contains(&common_name(certificate)) || certificate.issuer == "CN=etcd-ca"
}

pub fn is_kubelets(certificate: &Certificate) -> bool {
    common_name(certificate).starts_with("system:node:")
}

pub fn hint(Found { certificate, file, .. }: &Found) -> &'static str {
    let is_below = |start: &str| file.to_string_lossy().starts_with(start);
    if certificate.is_ca {
        "This is a CA, which a renewal leaves as it is; follow your installer's steps for rotating a CA"
    } else if is_below("/var/lib/rancher/rke2/") {
        "Stop rke2-server, run `rke2 certificate rotate`, and start it again, on one node at a time"
    } else if is_below("/var/lib/rancher/k3s/") {
        "Stop k3s, run `k3s certificate rotate`, and start it again, on one node at a time"
    } else if KOPS_PATHS.into_iter().any(is_below) {
        "kops issues new ones when a node is replaced: run `kops rolling-update cluster --force --yes`"
    } else if is_kubelets(certificate) {
        "The kubelet should renew it; read `journalctl -u kubelet`, and look for a request in `kubectl get csr`"
    } else if is_below("/etc/kubernetes/") || is_made_by_kubeadm(certificate) {
        "Run `kubeadm certs renew all`, then restart the control plane's static pods, on one node at a time"
    } else {
        "Renew it, and restart the programs that use it"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::cert::expiry::tests::certificate;

    #[test]
    fn the_file_tells_the_installer() {
        for (file, name, words) in [
            ("/etc/kubernetes/pki/etcd/peer.crt", "cp1", "kubeadm certs renew"),
            ("/root/.kube/config", "kubernetes-admin", "kubeadm certs renew"),
            ("/var/lib/kube-scheduler/kubeconfig", "system:kube-scheduler", "kops rolling-update"),
            ("/var/lib/kubelet/kubeconfig", "system:node:a", "kops rolling-update"),
            ("/var/lib/kubelet/pki/kubelet-client-current.pem", "system:node:a", "kubectl get csr"),
            ("/var/lib/rancher/rke2/server/tls/a.crt", "kube-apiserver", "rke2 certificate rotate"),
            ("/etc/ssl/a.crt", "a", "Renew it"),
        ] {
            let certificate = certificate(&format!("O=group, CN={name}"), 1, 1);
            assert!(
                hint(&Found { certificate, file: file.into(), place: String::new() }).contains(words),
                "{file}"
            );
        }
    }
}
