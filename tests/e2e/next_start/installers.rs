//! The ways in which kops, RKE2 and k3s differ from kubeadm. Their files are imitated.

use std::fs;

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::kubeadm::Node;
use hostkeel_tests::sandbox;
use serde_json::json;

use super::{agent, cluster, expect, pod_section, service, stand_in};

/// The pod sees the node's /etc/kubernetes as /srv.
fn pod(node: &Node, name: &str, flags: &str) -> String {
    let command = Vec::from_iter([name].into_iter().chain(flags.split_whitespace()));
    let mount = json!({"name": "files", "mountPath": "/srv"});
    let manifest = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {
            "hostNetwork": true,
            "containers": [{"name": name, "image": name, "command": command, "volumeMounts": [mount]}],
            "volumes": [{"name": "files", "hostPath": {"path": "/etc/kubernetes", "type": "Directory"}}],
        },
    });
    fs::create_dir_all(node.file("pods")).unwrap();
    write(node, &format!("pods/{name}.yaml"), &manifest.to_string());
    stand_in(node, name, "");
    pod_section(name, "/etc/kubernetes/pods")
}

fn write(node: &Node, name: &str, text: &str) {
    fs::write(node.file(name), text).unwrap();
}

/// As RKE2 does, it appends the CA to the certificate.
fn issue(node: &Node, name: &str, ca: &Certificate, hosts: &[&str]) -> Certificate {
    let certificate = ca.issue(hosts, 99);
    write(node, &format!("{name}.crt"), &(certificate.pem.clone() + &ca.pem));
    write(node, &format!("{name}.key"), &certificate.key);
    certificate
}

fn authority(node: &Node, name: &str) -> Certificate {
    let ca = Certificate::authority(name, 999);
    write(node, &format!("{name}.crt"), &ca.pem);
    ca
}

#[test]
fn a_healthy_kops_node_is_quiet() {
    sandbox::isolated(|| {
        let cluster = cluster(1);
        let node = &cluster.nodes[0];
        let ca = authority(node, "ca");
        // It does not name the node's address.
        issue(node, "server", &ca, &["127.0.0.1"]);
        write(
            node,
            "kubeconfig",
            &ca.issue(&["manager"], 99).kubeconfig(&ca).replace("127.0.0.1:1", "127.0.0.1"),
        );
        node.shell("cd /etc/kubernetes; sed 's/PUBLIC KEY/RSA &/' pki/sa.pub >service-account.pub");
        let sections = [
            pod(node, "etcd-manager", "--peer-urls=https://__name__:2380 --dns-suffix=.internal.invalid"),
            pod(
                node,
                "kube-apiserver",
                "--secure-port=443 --advertise-address=10.77.0.11 --etcd-servers=https://127.0.0.1:4001 \
                 --client-ca-file=/srv/ca.crt --tls-cert-file=/srv/server.crt --tls-private-key-file=/srv/server.key \
                 --service-account-key-file=/srv/service-account.pub --service-account-signing-key-file=/srv/pki/sa.key",
            ),
            pod(
                node,
                "kube-controller-manager",
                "--kubeconfig=/srv/kubeconfig --cloud-provider=external --cloud-config=/srv/absent \
                 --root-ca-file=/in/the/image.crt --service-account-private-key-file=/srv/pki/sa.key",
            ),
        ];
        let agent = agent(node, &sections.concat());
        expect(&agent, &[]);
        issue(node, "server", &ca, &["10.77.0.11"]);
        expect(
            &agent,
            &[("kube-apiserver", "/etc/kubernetes/server.crt lacks this node's address 127.0.0.1")],
        );
    });
}

#[test]
fn a_healthy_rke2_or_k3s_node_is_quiet() {
    sandbox::isolated(|| {
        let cluster = cluster(1);
        let node = &cluster.nodes[0];
        let [client_ca, server_ca, etcd_ca, peer_ca] =
            ["client-ca", "server-ca", "etcd-ca", "peer-ca"].map(|name| authority(node, name));
        let hosts = ["127.0.0.1", "10.77.0.11"];
        let old_key = issue(node, "server", &server_ca, &hosts).key;
        let new_key = issue(node, "service.current", &server_ca, &hosts).key;
        write(node, "service.key", &(old_key + &new_key));
        issue(node, "scheduler", &client_ca, &["scheduler"]);
        issue(node, "etcd-client", &etcd_ca, &["client"]);
        issue(node, "etcd", &etcd_ca, &hosts);
        issue(node, "peer", &peer_ca, &hosts);
        write(
            node,
            "etcd.yaml",
            "advertise-client-urls: https://10.77.0.11:2379\ninitial-advertise-peer-urls: https://10.77.0.11:2380\n\
             client-transport-security: {cert-file: /srv/etcd.crt, key-file: /srv/etcd.key, trusted-ca-file: /srv/etcd-ca.crt}\n\
             peer-transport-security: {cert-file: /srv/peer.crt, key-file: /srv/peer.key, trusted-ca-file: /srv/peer-ca.crt}",
        );
        write(
            node,
            "kubeconfig",
            "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:6443', certificate-authority: /srv/server-ca.crt}}]\n\
             users: [{name: u, user: {client-certificate: /srv/scheduler.crt, client-key: /srv/scheduler.key}}]\n\
             contexts: [{name: x, context: {cluster: c, user: u}}]\ncurrent-context: x",
        );
        // Their kubelet allows swap.
        node.shell(
            "touch /run/swap.img; echo '/run/swap.img none swap sw' >/etc/fstab
             mkdir -p /etc/rancher/rke2; echo '# empty' >/etc/rancher/rke2/config.yaml",
        );
        let sections = [
            service(
                node,
                "rke2-server",
                "/run/bin/rke2 server",
                "EnvironmentFiles=/etc/default/rke2-server (ignore_errors=yes)",
            ),
            service(node, "k3s", "/run/bin/k3s server", ""),
            pod(node, "etcd", "--config-file=/srv/etcd.yaml"),
            pod(
                node,
                "kube-scheduler",
                "--kubeconfig=/srv/kubeconfig --authentication-kubeconfig=/srv/kubeconfig",
            ),
            pod(
                node,
                "kube-apiserver",
                "--etcd-servers=https://127.0.0.1:2379 --etcd-cafile=/srv/etcd-ca.crt --etcd-certfile=/srv/etcd-client.crt \
                 --etcd-keyfile=/srv/etcd-client.key --client-ca-file=/srv/client-ca.crt --tls-cert-file=/srv/server.crt \
                 --tls-private-key-file=/srv/server.key --service-account-key-file=/srv/service.key \
                 --service-account-signing-key-file=/srv/service.current.key",
            ),
        ];
        let agent = agent(node, &sections.concat());
        expect(&agent, &[]);
        issue(node, "peer", &etcd_ca, &hosts);
        issue(node, "scheduler", &server_ca, &["scheduler"]);
        node.shell("echo 'tls-san: [' >/etc/rancher/rke2/config.yaml");
        let expected =
            [("etcd", "peer-ca.crt"), ("kube-scheduler", "client-ca.crt"), ("rke2-server", "does not parse")];
        expect(&agent, &expected);
    });
}
