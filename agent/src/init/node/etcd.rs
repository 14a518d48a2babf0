//! The node's etcd clusters: their addresses, certificates and backups.

use std::path::PathBuf;

use super::Installer;
use super::files::Files;
use super::pod::{Pod, Pods};
use crate::config::Tls;

/// The date in the tag of the first etcd-manager, that of kops 1.31, to renew its Azure token.
const RENEWS_SINCE: &str = "20241012";

/// Where each installer keeps the API server's files for etcd, should its manifest not say.
const CLIENT_FILES: [(&str, [&str; 2]); 3] = [
    ("etcd-cafile", ["/srv/kubernetes/kube-apiserver/etcd-ca.crt", "/etc/kubernetes/pki/etcd/ca.crt"]),
    (
        "etcd-certfile",
        ["/srv/kubernetes/kube-apiserver/etcd-client.crt", "/etc/kubernetes/pki/apiserver-etcd-client.crt"],
    ),
    (
        "etcd-keyfile",
        ["/srv/kubernetes/kube-apiserver/etcd-client.key", "/etc/kubernetes/pki/apiserver-etcd-client.key"],
    ),
];
const ENCRYPTION_CONFIGS: [&str; 3] = [
    "/srv/kubernetes/kube-apiserver/encryptionconfig.yaml",
    "/srv/kubernetes/encryptionconfig.yaml",
    "/etc/kubernetes/encryptionconfig.yaml",
];

pub struct Etcd {
    pub name: String,
    pub url: String,
    pub tls: Tls,
    pub encryption_config: Option<PathBuf>,
    pub manager: Option<Manager>,
}

/// kops's etcd-manager.
pub struct Manager {
    pub cluster_name: String,
    /// As kops spells it.
    pub backup_store: Option<String>,
    pub storage_account: Option<String>,
    pub renews_azure_token: bool,
}

impl Etcd {
    pub(super) fn find(files: &Files, pods: &Pods, installer: Option<Installer>) -> Vec<Self> {
        let Some(installer) = installer else {
            return Vec::new();
        };
        let tls = client_files(files, pods, installer);
        let encryption_config = pods
            .first("kube-apiserver")
            .and_then(|pod| pod.file("encryption-provider-config"))
            .or_else(|| files.first_present(&ENCRYPTION_CONFIGS));
        let etcd = |name: &str, url: &str, manager| Self {
            name: name.into(),
            url: url.into(),
            tls: if url.starts_with("http://") { Tls::default() } else { tls.clone() },
            encryption_config: encryption_config.clone().filter(|_| name == "main"),
            manager,
        };

        let mut all: Vec<_> = pods
            .all("etcd-manager")
            .filter_map(|pod| {
                let manager = Manager::of(pod)?;
                let name = manager.cluster_name.strip_prefix("etcd-").unwrap_or("main").to_owned();
                let usual = if name == "events" { "https://__name__:4002" } else { "https://__name__:4001" };
                let (scheme, rest) = pod.flag("client-urls").unwrap_or(usual).split_once("://")?;
                Some(etcd(
                    &name,
                    &format!("{scheme}://127.0.0.1:{}", rest.rsplit(':').next()?),
                    Some(manager),
                ))
            })
            .collect();
        if all.is_empty() {
            all.push(etcd("main", &unmanaged_url(pods, installer), None));
        }
        all.sort_by_key(|etcd| (etcd.name != "main", etcd.name.clone()));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }
}

/// The API server's, or else those that kubeadm makes for a member's own health check.
fn client_files(files: &Files, pods: &Pods, installer: Installer) -> Tls {
    let [ca, mut cert, mut key] = CLIENT_FILES.map(|(flag, [kops, kubeadm])| {
        let usual = if installer == Installer::Kops { kops } else { kubeadm };
        pods.first("kube-apiserver").and_then(|pod| pod.file(flag)).unwrap_or_else(|| usual.into())
    });
    let spare = ca.with_file_name("healthcheck-client.crt");
    if !files.exists(&cert) && files.exists(&spare) {
        (key, cert) = (spare.with_extension("key"), spare);
    }
    Tls { ca: Some(ca), cert: Some(cert), key: Some(key), insecure: false }
}

fn unmanaged_url(pods: &Pods, installer: Installer) -> String {
    let own = pods.first("etcd").and_then(|pod| pod.flag("listen-client-urls"));
    let usual =
        if installer == Installer::Kops { "https://127.0.0.1:4001" } else { "https://127.0.0.1:2379" };
    let urls = own.or_else(|| pods.first("kube-apiserver")?.flag("etcd-servers")).unwrap_or(usual);
    let urls = urls.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");
    urls.split(',').min_by_key(|url| !url.contains("//127.0.0.1:")).unwrap_or(usual).into()
}

impl Manager {
    fn of(pod: &Pod) -> Option<Self> {
        let date = pod.image.split_once("3.0.").and_then(|(_, rest)| rest.get(..RENEWS_SINCE.len()));
        Some(Self {
            cluster_name: pod.flag("cluster-name")?.into(),
            backup_store: pod.flag("backup-store").map(String::from),
            storage_account: pod.variable("AZURE_STORAGE_ACCOUNT").map(String::from),
            renews_azure_token: date.is_some_and(|date| date >= RENEWS_SINCE),
        })
    }
}
