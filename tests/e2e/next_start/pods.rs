//! kubeadm's static pods.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::{Node, Program};
use hostkeel_tests::sandbox;

use super::{agent, cluster, expect, pod_section, stand_in};

const API: &str = "kube-apiserver";
const MANAGER: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";

fn watch_pods(node: &Node) -> Agent {
    let section = |program: Program| {
        stand_in(node, program.name(), "--data-dir=/var/lib/etcd --cluster-name=kubernetes");
        pod_section(program.name(), "/etc/kubernetes/manifests")
    };
    agent(node, &Program::ALL.map(section).concat())
}

#[test]
fn each_damage_to_kubeadms_files_is_blamed_on_the_programs_that_it_would_stop() {
    sandbox::isolated(|| {
        let cluster = cluster(2);
        let (node, other) = (&cluster.nodes[0], cluster.nodes[1].file("pki"));
        // One node has RSA keys, and the other ECDSA.
        expect(&watch_pods(&cluster.nodes[1]), &[]);
        let agent = watch_pods(node);
        expect(&agent, &[]);
        // The files of another cluster, for a node with the same name and address.
        node.shell(
            r#"cp -a /etc/kubernetes /run/good
            sed 's/RSA-2048/ECDSA-P256/; s|"kubernetesVersion"|"certificatesDir":"/run/foreign",&|' \
                /etc/kubernetes/kubeadm.yaml >/run/foreign.yaml
            kubeadm init phase certs all --config /run/foreign.yaml"#,
        );
        let embed = |field: &str, file: &str| {
            format!("sed -i \"s|{field}-data: .*|{field}-data: $(base64 -w0 {file})|\" scheduler.conf")
        };
        let cases: [(&str, &[(&str, &str)]); _] = [
            ("cp $other/etcd/peer.* pki/etcd", &[("etcd", "peer.crt lacks this node's address 10.77.0.11")]),
            ("cp $other/apiserver.* pki", &[(API, "apiserver.crt lacks this node's address 10.77.0.11")]),
            ("cp $other/etcd/server.key pki/etcd", &[("etcd", "does not belong to /etc/kubernetes/pki/etcd/server.crt")]),
            ("cp /run/foreign/etcd/peer.* pki/etcd", &[("etcd", "not signed by a CA in /etc/kubernetes/pki/etcd/ca.crt")]),
            ("cp /run/foreign/apiserver.* pki", &[(API, "so its clients would refuse it")]),
            ("cp /run/foreign/apiserver-etcd-client.* pki", &[(API, "so etcd would refuse it")]),
            ("cp /run/foreign/sa.pub pki", &[(API, "sa.key does not belong to"), (MANAGER, "sa.pub")]),
            ("rm pki/ca.key", &[(MANAGER, "ca.key is missing, and --cluster-signing-key-file needs it")]),
            ("head -c 900 /dev/zero >pki/front-proxy-client.key", &[(API, "front-proxy-client.key is empty")]),
            ("truncate -s 500 pki/etcd/server.crt", &[("etcd", "server.crt holds no whole certificate")]),
            (r"sed -i '1s/^/\xef\xbb\xbf/' pki/etcd/peer.key", &[("etcd", "byte-order mark")]),
            ("echo 'users: [' >>controller-manager.conf", &[(MANAGER, "controller-manager.conf does not parse")]),
            (&embed("client-key", "pki/sa.key"), &[(SCHEDULER, "(client-key-data) does not belong to")]),
            (&embed("certificate-authority", "/run/foreign/ca.crt"), &[(SCHEDULER, "this program would refuse it")]),
            (
                "sed -i 's|etcd-servers=.*|etcd-servers=https://etcd.invalid:2379|' manifests/kube-apiserver.yaml
                 echo 'hosts: files' >/etc/nsswitch.conf",
                &[(API, "etcd.invalid, from --etcd-servers, does not resolve")],
            ),
            // A rotation of the CAs, and a renewal.
            ("for ca in ca etcd/ca; do cat /run/foreign/$ca.crt >>pki/$ca.crt; done", &[]),
            ("kubeadm certs renew all --config kubeadm.yaml", &[]),
        ];
        for (damage, expected) in cases {
            node.shell(&format!("cd /etc/kubernetes; other={other:?}; {damage}"));
            expect(&agent, expected);
            node.shell("cp -a /run/good/. /etc/kubernetes");
        }
    });
}

#[test]
fn the_daemon_warns_when_a_file_goes_and_clears_when_it_is_back() {
    sandbox::isolated(|| {
        let mut cluster = cluster(1);
        cluster.nodes[0].start(Program::Etcd);
        let node = &cluster.nodes[0];
        node.await_ready(Program::Etcd);
        let mut agent = agent(node, &pod_section("etcd", "/etc/kubernetes/manifests"));
        agent.start();
        agent.await_reason("program:etcd", "Ok");
        node.shell("mv /etc/kubernetes/pki/etcd/peer.key /run");
        agent.await_message("program:etcd", "WontRestart", "peer.key is missing");
        node.shell("mv /run/peer.key /etc/kubernetes/pki/etcd");
        agent.await_reason("program:etcd", "Ok");
    });
}
