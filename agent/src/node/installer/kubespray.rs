//! kubespray. It runs kubeadm, and by default etcd as a service of the host, set up by a file of variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::kubeadm;
use crate::node::Layout;
use crate::node::facts::{Files, Node, Pods};
use crate::node::sections::{cloud, etcd, programs};

/// Each member's section, the name of its mount and its service, and its file.
const MEMBERS: [(&str, &str, &str); 2] =
    [("main", "etcd", "/etc/etcd.env"), ("events", "etcd-events", "/etc/etcd-events.env")];

pub fn is_here(files: &Files, pods: &Pods) -> bool {
    let ca = pods.first("kube-apiserver").and_then(|pod| pod.file("client-ca-file"));
    files.exists(MEMBERS[0].2) || ca.is_some_and(|ca| ca.starts_with("/etc/kubernetes/ssl"))
}

pub fn write(layout: &mut Layout, node: &Node) {
    cloud::tokens(layout, node);
    let [main, events] = MEMBERS.map(|(.., file)| Variables::read(&node.files, file));
    if main.url().is_none() {
        kubeadm::member(layout, node);
    }
    let usual =
        [("ETCDCTL_CACERT", "ca.pem"), ("ETCDCTL_CERT", "admin.pem"), ("ETCDCTL_KEY", "admin-key.pem")];
    let usual = usual
        .map(|(name, file)| main.path(name).unwrap_or_else(|| format!("/etc/ssl/etcd/ssl/{file}").into()));
    let tls = etcd::client_files(node, usual);
    for ((name, service, file), variables) in MEMBERS.iter().zip([&main, &events]) {
        let Some(url) = variables.url() else { continue };
        programs::service(layout, node, service, Some(file.as_ref()));
        etcd::data_directory(layout, node, service, variables.path("ETCD_DATA_DIR"), Some(file.as_ref()));
        let encryption = if *name == "main" { etcd::encryption_config(layout, node, &[]) } else { None };
        let member = etcd::member(node, name, &url, &tls).found_in([file]);
        layout.add(member.path("encryption_config", encryption.as_deref()));
    }
    // The same directory holds the certificates of other hosts, and of those that are gone.
    let names = ["ETCD_TRUSTED_CA_FILE", "ETCD_CERT_FILE", "ETCD_PEER_CERT_FILE", "ETCDCTL_CERT"];
    kubeadm::control_plane(layout, node, names.iter().filter_map(|name| main.path(name)).collect());
}

struct Variables(BTreeMap<String, String>);

impl Variables {
    fn read(files: &Files, path: &str) -> Self {
        let Some(text) = files.text(path) else { return Self(BTreeMap::new()) };
        if !text.contains('=') {
            files.problem(path.as_ref(), "has no variables");
        }
        let pairs = text.lines().filter_map(|line| line.trim().split_once('='));
        Self(
            pairs
                .map(|(name, value)| (name.trim().into(), value.trim().trim_matches(['"', '\'']).into()))
                .collect(),
        )
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(name).map(PathBuf::from)
    }

    fn url(&self) -> Option<String> {
        let names = ["ETCD_LISTEN_CLIENT_HTTP_URLS", "ETCD_ADVERTISE_CLIENT_URLS", "ETCD_LISTEN_CLIENT_URLS"];
        names.iter().find_map(|name| self.0.get(*name)).map(|urls| etcd::local_url(urls))
    }
}
