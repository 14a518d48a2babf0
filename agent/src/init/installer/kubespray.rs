//! kubespray. It runs kubeadm, and by default etcd as a service of the host, set up by a file of variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::kubeadm;
use crate::init::draft::Draft;
use crate::init::node::{Files, Node, Pods};
use crate::init::sections::{cloud, etcd};

/// Each member's section, its mount's section and its file.
const MEMBERS: [(&str, &str, &str); 2] =
    [("main", "etcd", "/etc/etcd.env"), ("events", "etcd-events", "/etc/etcd-events.env")];

pub fn is_here(files: &Files, pods: &Pods) -> bool {
    let ca = pods.first("kube-apiserver").and_then(|pod| pod.file("client-ca-file"));
    files.exists(MEMBERS[0].2) || ca.is_some_and(|ca| ca.starts_with("/etc/kubernetes/ssl"))
}

pub fn write(draft: &mut Draft, node: &Node) {
    cloud::tokens(draft, node);
    let [main, events] = MEMBERS.map(|(.., file)| Variables::read(&node.files, file));
    if main.url().is_none() {
        kubeadm::member(draft, node);
    }
    let usual =
        [("ETCDCTL_CACERT", "ca.pem"), ("ETCDCTL_CERT", "admin.pem"), ("ETCDCTL_KEY", "admin-key.pem")];
    let usual = usual
        .map(|(name, file)| main.path(name).unwrap_or_else(|| format!("/etc/ssl/etcd/ssl/{file}").into()));
    let tls = etcd::client_files(node, usual);
    for ((name, mount, _), variables) in MEMBERS.iter().zip([&main, &events]) {
        let Some(url) = variables.url() else { continue };
        etcd::data_directory(draft, node, mount, variables.path("ETCD_DATA_DIR"));
        let encryption = if *name == "main" { etcd::encryption_config(draft, node, &[]) } else { None };
        draft.add(etcd::member(name, &url, &tls).path("encryption_config", encryption.as_deref()));
    }
    // The same directory holds the certificates of other hosts, and of those that are gone.
    let names = ["ETCD_TRUSTED_CA_FILE", "ETCD_CERT_FILE", "ETCD_PEER_CERT_FILE", "ETCDCTL_CERT"];
    kubeadm::control_plane(draft, node, names.iter().filter_map(|name| main.path(name)).collect());
}

struct Variables(BTreeMap<String, String>);

impl Variables {
    fn read(files: &Files, path: &str) -> Self {
        let text = files.text(path).unwrap_or_default();
        let pairs = text.lines().filter_map(|line| line.trim().split_once('='));
        Self(pairs.map(|(name, value)| (name.into(), value.trim_matches(['"', '\'']).into())).collect())
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(name).map(PathBuf::from)
    }

    fn url(&self) -> Option<String> {
        let names = ["ETCD_LISTEN_CLIENT_HTTP_URLS", "ETCD_ADVERTISE_CLIENT_URLS", "ETCD_LISTEN_CLIENT_URLS"];
        names.iter().find_map(|name| self.0.get(*name)).map(|urls| etcd::local_url(urls))
    }
}
