//! RKE2 and k3s, which keep their files alike. RKE2 runs static pods, and k3s is one process.

mod settings;
mod snapshots;

use std::net::SocketAddr;
use std::path::PathBuf;

use settings::Settings;

use crate::init::draft::Draft;
use crate::init::node::{Files, Node};
use crate::init::sections::{cloud, cluster, etcd, routes};

/// Below the data directory. `tls/` also holds files that are no longer renewed.
const CERTIFICATES: [&str; 17] = [
    "agent/client-kube-proxy.crt",
    "agent/client-kubelet.crt",
    "agent/serving-kubelet.crt",
    "server/tls/client-admin.crt",
    "server/tls/client-auth-proxy.crt",
    "server/tls/client-ca.crt",
    "server/tls/client-controller.crt",
    "server/tls/client-kube-apiserver.crt",
    "server/tls/client-scheduler.crt",
    "server/tls/etcd/client.crt",
    "server/tls/etcd/peer-ca.crt",
    "server/tls/etcd/peer-server-client.crt",
    "server/tls/etcd/server-ca.crt",
    "server/tls/etcd/server-client.crt",
    "server/tls/request-header-ca.crt",
    "server/tls/server-ca.crt",
    "server/tls/serving-kube-apiserver.crt",
];

pub struct Server {
    is_k3s: bool,
    data: PathBuf,
    settings: Settings,
}

impl Server {
    pub fn find(files: &Files) -> Option<Self> {
        ["rke2", "k3s"].into_iter().find_map(|program| {
            let settings = Settings::read(files, program);
            let data =
                PathBuf::from(settings.text("data-dir").unwrap_or(format!("/var/lib/rancher/{program}")));
            let signs = [
                "server/tls",
                "server/db",
                "agent/pod-manifests/kube-apiserver.yaml",
                "agent/pod-manifests/etcd.yaml",
            ];
            files.first_present(signs.map(|sign| data.join(sign)))?;
            Some(Self { is_k3s: program == "k3s", data, settings })
        })
    }

    pub fn describe(&self) -> &'static str {
        if self.is_k3s { "a k3s server" } else { "an RKE2 server" }
    }

    pub fn manifests(&self) -> PathBuf {
        self.data.join("agent/pod-manifests")
    }

    pub fn write(&self, draft: &mut Draft, node: &Node) {
        cloud::tokens(draft, node);
        self.datastore(draft, node);
        cluster::certificates(draft, node, CERTIFICATES.map(|path| self.data.join(path)));
        let kubeconfig = node.file_of(
            "kube-controller-manager",
            "kubeconfig",
            self.data.join("server/cred/controller.kubeconfig"),
        );
        if self.settings.is_on("disable-apiserver") {
            draft.missing("the API server: disable-apiserver is set");
        } else {
            let port =
                self.settings.text("https-listen-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
            let host = self.settings.text("bind-address").and_then(|address| address.parse().ok());
            let host = host
                .filter(|host: &std::net::IpAddr| !host.is_unspecified())
                .unwrap_or([127, 0, 0, 1].into());
            let address =
                cluster::api_server_address(node, true).unwrap_or((SocketAddr::new(host, port), true));
            cluster::api_server(draft, Some(address), kubeconfig.as_deref());
            let kubelet = node.files.first_present([self.data.join("agent/kubelet.kubeconfig")]);
            cluster::kubernetes(draft, kubeconfig.as_deref(), kubelet.as_deref());
        }
        routes::pod_routes(draft, node, &self.settings.text("cluster-cidr").unwrap_or("10.42.0.0/16".into()));
    }

    fn datastore(&self, draft: &mut Draft, node: &Node) {
        let db = self.data.join("server/db");
        // The endpoint may hold a password, so it is not shown.
        if self.settings.text("datastore-endpoint").is_some() || self.settings.is_on("disable-etcd") {
            return draft.missing("etcd and its backups: this server's datastore is on other hosts");
        }
        if self.is_k3s && !node.files.exists(db.join("etcd")) {
            draft.missing(
                "etcd and its backups: this server has no embedded etcd, and keeps its data in SQLite",
            );
            return etcd::data_directory(draft, node, "db", Some(db));
        }
        etcd::data_directory(draft, node, "etcd", Some(db.join("etcd")));
        let config = node.file_of("etcd", "config-file", db.join("etcd/config"));
        let config = config.map(|path| Settings::of_file(&node.files, &path)).unwrap_or_default();
        // Where etcd has HTTP addresses, the usual port serves only gRPC.
        let urls = config.text("listen-client-http-urls").or(config.text("listen-client-urls"));
        let guess =
            urls.is_none().then_some("etcd's config file was not found, so this is its usual port for HTTP");
        let usual = ["server-ca.crt", "client.crt", "client.key"]
            .map(|name| self.data.join("server/tls/etcd").join(name));
        let encryption =
            etcd::encryption_config(draft, node, &[self.data.join("server/cred/encryption-config.json")]);
        let url = etcd::local_url(urls.as_deref().unwrap_or("https://127.0.0.1:2382"));
        let member = etcd::member("main", &url, &etcd::client_files(node, usual));
        draft.add(member.path("encryption_config", encryption.as_deref()).guess(guess));
        snapshots::write(draft, &self.settings, &db);
    }
}
