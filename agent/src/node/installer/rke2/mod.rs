//! RKE2 and k3s, which keep their files alike. RKE2 runs static pods, and k3s is one process.

mod schedule;
mod settings;
mod snapshots;

use std::net::SocketAddr;
use std::path::PathBuf;

use settings::Settings;

use crate::node::Layout;
use crate::node::facts::{Files, Node};
use crate::node::sections::{cloud, cluster, etcd, programs, routes};

/// Below the data directory. `tls/` also holds files that are no longer renewed.
const CERTIFICATES: [&str; 18] = [
    "agent/client-kube-proxy.crt",
    "agent/client-kubelet.crt",
    "agent/serving-kubelet.crt",
    "server/tls/client-admin.crt",
    "server/tls/client-auth-proxy.crt",
    "server/tls/client-ca.crt",
    "server/tls/client-controller.crt",
    "server/tls/client-kube-apiserver.crt",
    "server/tls/client-scheduler.crt",
    "server/tls/client-supervisor.crt",
    "server/tls/etcd/client.crt",
    "server/tls/etcd/peer-ca.crt",
    "server/tls/etcd/peer-server-client.crt",
    "server/tls/etcd/server-ca.crt",
    "server/tls/etcd/server-client.crt",
    "server/tls/request-header-ca.crt",
    "server/tls/server-ca.crt",
    "server/tls/serving-kube-apiserver.crt",
];

/// k3s has no manifests whose flags would name these.
const K3S_CERTIFICATES: [&str; 2] = [
    "server/tls/kube-controller-manager/kube-controller-manager.crt",
    "server/tls/kube-scheduler/kube-scheduler.crt",
];

pub struct Server {
    program: &'static str,
    unit: &'static str,
    data: PathBuf,
    settings: Settings,
}

impl Server {
    pub fn find(files: &Files) -> Option<Self> {
        [("rke2", "rke2-server"), ("k3s", "k3s")].into_iter().find_map(|(program, unit)| {
            let settings = Settings::read(files, program, unit);
            let data =
                PathBuf::from(settings.text("data-dir").unwrap_or(format!("/var/lib/rancher/{program}")));
            let signs = [
                "server/tls",
                "server/db",
                "agent/pod-manifests/kube-apiserver.yaml",
                "agent/pod-manifests/etcd.yaml",
            ];
            files.first_present(signs.map(|sign| data.join(sign)))?;
            Some(Self { program, unit, data, settings })
        })
    }

    fn is_k3s(&self) -> bool {
        self.program == "k3s"
    }

    pub fn describe(&self) -> &'static str {
        if self.is_k3s() { "a k3s server" } else { "an RKE2 server" }
    }

    pub fn manifests(&self) -> PathBuf {
        self.data.join("agent/pod-manifests")
    }

    pub fn write(&self, layout: &mut Layout, node: &Node) {
        cloud::tokens(layout, node);
        programs::service(layout, node, self.unit, None);
        layout.common_sources = self.settings.files.clone();
        self.datastore(layout, node);
        cluster::certificates(layout, node, self.certificates());
        let kubelet = node.files.first_present([self.data.join("agent/kubelet.kubeconfig")]);
        cluster::load_balancer(layout, node, kubelet.as_deref());
        let kubeconfig = node.file_of(
            "kube-controller-manager",
            "kubeconfig",
            self.data.join("server/cred/controller.kubeconfig"),
        );
        if self.settings.is_on("disable-apiserver") {
            layout.missing("the API server: disable-apiserver is set");
        } else {
            let port =
                self.settings.text("https-listen-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
            let host = self.settings.text("bind-address").and_then(|address| address.parse().ok());
            let host = host
                .filter(|host: &std::net::IpAddr| !host.is_unspecified())
                .unwrap_or([127, 0, 0, 1].into());
            let address =
                cluster::api_server_address(node, true).unwrap_or((SocketAddr::new(host, port), true));
            cluster::api_server(layout, node, Some(address), kubeconfig.as_deref());
            cluster::kubernetes(layout, node, kubeconfig.as_deref(), kubelet.as_deref());
        }
        routes::pod_routes(
            layout,
            node,
            &self.settings.text("cluster-cidr").unwrap_or("10.42.0.0/16".into()),
        );
    }

    fn certificates(&self) -> Vec<PathBuf> {
        let program = self.program;
        let own = [
            format!("agent/client-{program}-controller.crt"),
            format!("server/tls/client-{program}-cloud-controller.crt"),
        ];
        let of_k3s = K3S_CERTIFICATES.into_iter().filter(|_| self.is_k3s());
        let all = CERTIFICATES.into_iter().chain(of_k3s).chain(own.iter().map(String::as_str));
        all.map(|path| self.data.join(path)).collect()
    }

    fn datastore(&self, layout: &mut Layout, node: &Node) {
        let db = self.data.join("server/db");
        // The endpoint may hold a password, so it is not shown.
        if self.settings.text("datastore-endpoint").is_some() || self.settings.is_on("disable-etcd") {
            return layout.missing("etcd and its backups: this server's datastore is on other hosts");
        }
        // k3s writes `db/etcd/name` on SQLite too. Like k3s, go by the write-ahead log and by the settings.
        let log = node.files.first_present([db.join("etcd/member/wal")]);
        let asks_for_etcd = self.settings.is_on("cluster-init") || self.settings.text("server").is_some();
        if self.is_k3s() && log.is_none() && !asks_for_etcd {
            layout.missing(
                "etcd and its backups: this server has no embedded etcd, and keeps its data in SQLite",
            );
            return etcd::data_directory(layout, node, "db", Some(db), None);
        }
        etcd::data_directory(layout, node, "etcd", Some(db.join("etcd")), log.as_deref());
        let mut config = Settings::default();
        if let Some(path) = node.file_of("etcd", "config-file", db.join("etcd/config")) {
            config.add_file(&node.files, &path);
        }
        // Where etcd has HTTP addresses, the usual port serves only gRPC.
        let urls = config.text("listen-client-http-urls").or(config.text("listen-client-urls"));
        let guess =
            urls.is_none().then_some("etcd's config file was not found, so this is its usual port for HTTP");
        let usual = ["server-ca.crt", "client.crt", "client.key"]
            .map(|name| self.data.join("server/tls/etcd").join(name));
        let encryption =
            etcd::encryption_config(layout, node, &[self.data.join("server/cred/encryption-config.json")]);
        let url = etcd::local_url(urls.as_deref().unwrap_or("https://127.0.0.1:2382"));
        let member = etcd::member(node, "main", &url, &etcd::client_files(node, usual));
        let member = member.found_in(&config.files).found_in(&log);
        layout.add(member.path("encryption_config", encryption.as_deref()).guess(guess));
        snapshots::write(layout, &self.settings, &db, log.as_deref());
    }
}
