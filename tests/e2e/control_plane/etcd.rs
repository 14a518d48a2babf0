//! Faults of the members.

use hostkeel_tests::kubeadm::Program::{ApiServer, Etcd};
use hostkeel_tests::process::Background;
use hostkeel_tests::wait;
use nix::sys::signal::Signal;

use super::{API, ETCD, Watched};
use crate::services::etcd::delay_syncs;

pub fn readyz_names_what_failed(watched: &mut Watched) {
    let node = &watched.cluster.nodes[2];
    let (file, agent) = (node.file("controller-manager.conf"), &watched.agents[2]);
    let good = std::fs::read_to_string(&file).unwrap();
    std::fs::write(
        &file,
        good.replace("client-certificate-data:", "token:").replace("client-key-data", "unused"),
    )
    .unwrap();
    let found = agent.check(API);
    assert!(
        found.reason == "BadStatus" && found.message.contains("401: the server does not accept"),
        "{found:?}"
    );
    std::fs::write(&file, good).unwrap();

    watched.cluster.nodes[2].stop(Etcd);
    let message = watched.expect(2, API, "BadStatus", "these checks failed: etcd").message;
    assert!(!message.contains("no other API server"), "{message}");
    // No later step needs them, and without writes the database keeps its size.
    watched.cluster.nodes.iter_mut().for_each(|node| node.stop(ApiServer));
    // The third node knows the others though its own member is down.
    (0..3).for_each(|node| drop(watched.expect(node, API, "Refused", "no other API server is ready")));
    watched.cluster.nodes[2].start(Etcd);
    (0..3).for_each(|node| drop(watched.expect(node, ETCD, "Ok", "3 of 3")));
}

pub fn a_member_that_is_down_holds_the_gate(watched: &mut Watched) {
    let down = "cp3 is down or cut off: 2 of 3 voters; do not restart this node";
    watched.cluster.nodes[2].stop(Etcd);
    (0..2).for_each(|node| drop(watched.expect(node, ETCD, "MemberDown", down)));
    let mut gate = Background::spawn(&mut watched.agents[1].command(&["wait", "--strict", ETCD]));
    watched.agents[1].stop();
    watched.agents[1].start();
    watched.expect(1, ETCD, "MemberDown", down);
    assert_eq!(watched.agents[1].cli(&["wait", "--strict", "--timeout=1s", ETCD]).code, 1);
    assert_eq!(watched.agents[1].cli(&["check", "--strict", ETCD]).code, 1);
    assert_eq!(gate.0.try_wait().unwrap(), None, "the gate holds, through the agent's restart too");
    watched.cluster.nodes[2].start(Etcd);
    (0..3).for_each(|node| drop(watched.expect(node, ETCD, "Ok", "3 of 3")));
    assert!(wait::for_value(|| gate.0.try_wait().unwrap().ok_or("the gate stays shut")).success());

    // A frozen member closes no connection.
    watched.cluster.nodes[2].signal(Etcd, Signal::SIGSTOP);
    (0..2).for_each(|node| drop(watched.expect(node, ETCD, "MemberDown", down)));
    watched.cluster.nodes[2].signal(Etcd, Signal::SIGCONT);
    (0..3).for_each(|node| drop(watched.expect(node, ETCD, "Ok", "3 of 3")));
}

fn restart_with(watched: &mut Watched, flags: &[&str]) {
    let node = &mut watched.cluster.nodes[2];
    node.stop(Etcd);
    node.start_with(Etcd, &[], flags);
    node.await_ready(Etcd);
}

pub fn the_quota_the_disk_and_the_port_are_judged(watched: &mut Watched) {
    restart_with(watched, &["--listen-client-http-urls=https://127.0.0.1:2382"]);
    watched.expect(2, ETCD, "CheckFailed", "--listen-client-http-urls");
    let asked = watched.agents[0].check(ETCD);
    assert!(asked.reason == "Ok" && !asked.message.contains("could not be asked"), "{asked:?}");

    restart_with(watched, &["--quota-backend-bytes=8388608"]);
    let node = &watched.cluster.nodes[2];
    let status = || node.etcdctl(&["endpoint", "status", "-w", "json"]).json()[0]["Status"].clone();
    while status()["dbSize"].as_u64().unwrap() < (8 << 20) * 82 / 100 {
        (0..2).for_each(|_| drop(node.etcdctl(&["put", "filler", &"x".repeat(120_000)]).success()));
    }
    node.etcdctl(&["compact", "--physical", &status()["header"]["revision"].to_string()]).success();
    node.etcdctl(&["put", "filler", "still written"]).success();
    watched.expect(2, ETCD, "NearQuota", "of 8 MiB; a defragmentation would free ");
    node.etcdctl(&["defrag"]).success();
    watched.expect(2, ETCD, "Ok", "of 8 MiB");

    // The warning ends after five minutes. A test with a shorter `every` sees that.
    let _slow = delay_syncs(node.pid_of(Etcd), 0.6);
    (0..5).for_each(|_| drop(node.etcdctl(&["put", "filler", "slowly"]).success()));
    watched.expect(2, ETCD, "SlowDisk", "took over 0.");
}

pub fn an_older_snapshot_is_noticed(watched: &mut Watched) {
    let (first, snapshot) = (&watched.cluster.nodes[0], watched.cluster.nodes[0].file("snapshot"));
    let snapshot = snapshot.to_str().unwrap();
    first.etcdctl(&["snapshot", "save", snapshot]).success();
    let revision =
        first.etcdctl(&["put", "later", "lost", "-w", "json"]).json()["header"]["revision"].as_u64().unwrap();
    watched.hurry(0);
    let stored = || std::fs::read_to_string(watched.agents[0].path("state/revision-etcd-main.json")).unwrap();
    wait::until("the agent has seen the write", || stored().contains(&format!(r#""highest":{revision},"#)));

    watched.cluster.nodes.iter_mut().for_each(|node| node.stop(Etcd));
    for node in &mut watched.cluster.nodes {
        node.shell(&format!(
            "rm -r /var/lib/etcd
            etcdutl snapshot restore {snapshot} $(grep -oE -- \
                '--(name|data-dir|initial-cluster|initial-advertise-peer-urls)=.*' /etc/kubernetes/manifests/etcd.yaml)"
        ));
        node.start(Etcd);
    }
    watched.expect(0, ETCD, "RolledBack", &format!("from {revision} to {}", revision - 1));
    watched.agents[0].cli(&["accept", ETCD]).success();
    watched.expect(0, ETCD, "Ok", "3 of 3");
}
