//! kubeadm's own certificates.

use super::{API, CERT, ETCD, Watched};
use hostkeel_tests::kubeadm::{Node, Program};

use crate::certs::fault_keys;

fn renew(node: &Node, which: &str, validity: &str) {
    node.shell(&format!(
        r#"sed 's/"kubernetesVersion"/"certificateValidityPeriod":"{validity}",&/; s/RSA-2048/ECDSA-P256/' \
            /etc/kubernetes/kubeadm.yaml >/run/kubeadm.yaml
        kubeadm certs renew {which} --config /run/kubeadm.yaml"#
    ));
}

pub fn a_renewal_and_restarts_raise_nothing_else(watched: &mut Watched) {
    let marks: Vec<_> = watched.agents.iter().map(|agent| agent.log().len()).collect();
    let raised = |watched: &Watched, node: usize, allowed: &[&str]| {
        let log = watched.agents[node].log().split_off(marks[node]);
        let is_expected =
            |line: &&str| line.contains("Ok") || allowed.iter().any(|reason| line.contains(reason));
        assert_eq!(log.lines().find(|line| !is_expected(line)), None, "on node {node}");
    };
    watched.cluster.nodes.iter().for_each(|node| renew(node, "all", "8760h"));
    // The programs hold the old certificates, which are not due.
    assert_eq!(watched.agents[0].check(CERT).reason, "Ok");
    assert_eq!(watched.agents[0].cli(&["status", "--strict", CERT, API]).code, 0);
    raised(watched, 0, &[]);
    (1..3).for_each(|node| raised(watched, node, &[]));

    Program::ALL.into_iter().for_each(|program| watched.cluster.nodes[0].restart(program));
    watched.expect_healthy();
    raised(watched, 0, &["NotRunning", "Unhealthy", "Refused", "BadStatus", "TimedOut"]);
    (1..3).for_each(|node| raised(watched, node, &["MemberDown"]));
    // No later step needs them.
    for program in [Program::ControllerManager, Program::Scheduler] {
        watched.cluster.nodes[0].stop(program);
    }
}

pub fn expiry_is_blamed_on_its_file(watched: &mut Watched) {
    let node = &watched.cluster.nodes[1];
    renew(node, "all", "23h");
    let found = watched.expect(1, CERT, "CertExpiring", "expires in 22h");
    watched.expect(1, CERT, "CertExpiring", "9 others end with it");
    assert_eq!(fault_keys(&watched.agents[1], CERT).len(), 1);
    assert!(found.message.contains(" in /etc/kubernetes/"));
    assert!(found.hint.contains("kubeadm certs renew all"));
    watched.expect(1, ETCD, "CertExpiring", "/etc/kubernetes/pki/");
    watched.expect(1, API, "CertExpiring", "/etc/kubernetes/");
    node.kubectl(&["get", "namespaces"]).success();

    renew(node, "scheduler.conf", "1s");
    watched.expect(
        1,
        CERT,
        "CertExpired",
        "/etc/kubernetes/scheduler.conf (client-certificate-data) expired",
    );
    renew(node, "apiserver-etcd-client", "1s");
    watched.expect(1, ETCD, "CertExpired", "/etc/kubernetes/pki/apiserver-etcd-client.crt expired");
    renew(node, "all", "8760h");
    renew(node, "etcd-server", "1s");
    watched.expect(1, ETCD, "CertExpired", "of the server, in /etc/kubernetes/pki/etcd/server.crt, expired");
    renew(node, "etcd-server", "8760h");
    watched.expect_healthy();
}
