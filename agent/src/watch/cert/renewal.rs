//! How each installer renews its certificates.

use std::path::Path;

use jiff::Timestamp;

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

/// A program that is given no serving certificate makes its own under such a name, with a CA, and never renews it.
const SELF_MADE_FILES: [&str; 3] = ["kube-controller-manager.crt", "kube-scheduler.crt", "kubelet.crt"];

const BY_RKE2: &str =
    "Stop rke2-server, run `rke2 certificate rotate`, and start it again, on one node at a time";
const BY_K3S: &str = "Stop k3s, run `k3s certificate rotate`, and start it again, on one node at a time";
const BY_KOPS: &str =
    "kops issues new ones when a node is replaced: run `kops rolling-update cluster --force --yes`";
const BY_KUBESPRAY: &str = "Run kubespray's cluster.yml with `-e force_etcd_cert_refresh=true`";
const BY_KUBEADM: &str =
    "Run `kubeadm certs renew all`, then restart the control plane's static pods, on one node at a time";

/// Whether the hint is an installer's one step for all of its certificates.
pub fn renews_all(hint: &str) -> bool {
    [BY_RKE2, BY_K3S, BY_KOPS, BY_KUBESPRAY, BY_KUBEADM].contains(&hint)
}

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

pub fn is_file_of_kops(file: &Path) -> bool {
    KOPS_PATHS.into_iter().any(|start| file.to_string_lossy().starts_with(start))
}

pub fn hint(Found { certificate, file, .. }: &Found, now: Timestamp) -> &'static str {
    let is_of = |program: &str| {
        file.starts_with(Path::new("/var/lib/rancher").join(program))
            || certificate.issuer.starts_with(&format!("CN={program}-"))
    };
    if SELF_MADE_FILES.iter().any(|name| file.ends_with(name)) && common_name(certificate).contains('@') {
        "The program made this itself: delete the file and its .key, and restart the program, which makes new ones"
    } else if certificate.is_ca {
        "This is a CA, which a renewal leaves as it is; follow your installer's steps for rotating a CA"
    } else if is_of("rke2") {
        BY_RKE2
    } else if is_of("k3s") {
        BY_K3S
    } else if is_file_of_kops(file) {
        BY_KOPS
    } else if file.starts_with("/etc/ssl/etcd/ssl") {
        BY_KUBESPRAY
    } else if is_kubelets(certificate) {
        kubelet_hint(file, certificate.ends < now)
    } else if file.starts_with("/etc/kubernetes") || is_made_by_kubeadm(certificate) {
        BY_KUBEADM
    } else {
        "Renew it, and restart the programs that use it"
    }
}

fn kubelet_hint(file: &Path, has_expired: bool) -> &'static str {
    if file.ends_with("kubelet.conf") {
        "Neither kubeadm nor the kubelet renews a certificate inside kubelet.conf. Replace its two client-*-data lines \
         with `client-certificate` and `client-key`, both /var/lib/kubelet/pki/kubelet-client-current.pem, and restart \
         the kubelet. If that file is missing or expired, first make a new kubelet.conf with `kubeadm kubeconfig user`"
    } else if has_expired && !file.ends_with("kubelet-server-current.pem") {
        "The kubelet cannot renew it any more. Delete /var/lib/kubelet/pki/kubelet-client*, make a new kubelet.conf \
         with `kubeadm kubeconfig user --org system:nodes --client-name system:node:NAME`, and restart the kubelet"
    } else {
        "The kubelet should renew it; read `journalctl -u kubelet`, and look for a request in `kubectl get csr`"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::cert::expiry::tests::{NOW, certificate};

    #[test]
    fn the_file_tells_the_installer() {
        for (file, name, words) in [
            ("/etc/kubernetes/pki/etcd/peer.crt", "cp1", "kubeadm certs renew"),
            ("/root/.kube/config", "kubernetes-admin", "kubeadm certs renew"),
            ("/var/lib/kube-scheduler/kubeconfig", "system:kube-scheduler", "kops rolling-update"),
            ("/var/lib/kubelet/kubeconfig", "system:node:a", "kops rolling-update"),
            ("/var/lib/kubelet/pki/kubelet-client-current.pem", "system:node:a", "kubectl get csr"),
            ("/var/lib/rancher/rke2/server/tls/a.crt", "kube-apiserver", "rke2 certificate rotate"),
            (
                "/var/lib/rancher/rke2/server/tls/kube-scheduler/kube-scheduler.crt",
                "localhost@17",
                "delete the file",
            ),
            ("/etc/kubernetes/kubelet.conf", "system:node:a", "Replace its two client-*-data lines"),
            ("/etc/ssl/etcd/ssl/member-a.pem", "etcd-member-a", "kubespray"),
            ("/etc/ssl/a.crt", "a", "Renew it"),
        ] {
            let certificate = certificate(&format!("O=group, CN={name}"), 1, 1);
            let found = Found { certificate, file: file.into(), place: String::new() };
            assert!(hint(&found, NOW).contains(words), "{file}");
        }
    }

    #[test]
    fn a_kubelet_is_not_expected_to_renew_an_expired_login() {
        let file = "/var/lib/kubelet/pki/kubelet-client-current.pem".into();
        let found = Found { certificate: certificate("CN=system:node:a", 9, -1), file, place: String::new() };
        assert!(hint(&found, NOW).contains("kubeadm kubeconfig user"));
    }
}
