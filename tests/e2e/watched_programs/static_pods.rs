//! The manifests' commands run as plain processes.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::{Cluster, Options, Program};
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};

const MANAGER: &str = "program:kube-controller-manager";

#[track_caller]
fn await_reasons(agent: &Agent, expected: &[&str]) -> serde_json::Value {
    wait::for_value(|| {
        let condition = agent.cli(&["status", "--json", MANAGER]).json()["conditions"][0].take();
        let faults = [&condition].into_iter().chain(condition["others"].as_array().into_iter().flatten());
        if faults.map(|fault| &fault["reason"]).eq(expected) { Ok(condition) } else { Err(condition) }
    })
}

#[test]
fn a_controller_manager_that_is_dead_on_all_nodes_has_no_leader() {
    sandbox::isolated(|| {
        let mut cluster = Cluster::start(Options { nodes: 3, ..Options::default() });
        cluster.nodes[1].start(Program::ControllerManager);
        let manifest = cluster.nodes[0].file("manifests/kube-controller-manager.yaml");
        let mut agent =
            cluster.nodes[0].agent(&format!("[program.kube-controller-manager]\nmanifest = {manifest:?}"));
        agent.start();
        agent.await_message(MANAGER, "NotRunning", "has no process");
        cluster.nodes[0].start(Program::ControllerManager);
        agent.await_message(MANAGER, "Ok", "runs and is healthy; the leader is cp");

        let copy = manifest.with_extension("yaml.bak");
        fs::copy(&manifest, &copy).unwrap();
        agent.await_message(MANAGER, "DuplicateManifest", &format!("the kubelet runs {}", copy.display()));
        fs::remove_file(copy).unwrap();

        cluster.nodes[..2].iter_mut().for_each(|node| node.stop(Program::ControllerManager));
        assert_eq!(await_reasons(&agent, &["NotRunning", "NoLeader"])["others"][0]["cluster_wide"], true);
        cluster.nodes[2].start(Program::ControllerManager);
        await_reasons(&agent, &["NotRunning"]);

        cluster.nodes[0].start(Program::ControllerManager);
        agent.await_message(MANAGER, "Ok", "the leader is cp3");
        cluster.nodes[0].stop(Program::ApiServer);
        agent.await_message(MANAGER, "Ok", "the API server cannot be asked");
        fs::remove_file(&manifest).unwrap();
        assert!(agent.await_message(MANAGER, "NotRunning", "is gone").hint.contains("enabled = false"));
    });
}

#[test]
fn a_host_with_no_kubelet_has_no_program_subject() {
    sandbox::isolated(|| {
        shell("mount -t tmpfs tmpfs /run; [ ! -d /etc/kubernetes ] || mount -t tmpfs tmpfs /etc/kubernetes");
        let printed = Agent::running("watch_host = true").cli(&["status"]).stdout;
        assert!(printed.contains("mount:") && !printed.contains("program:"), "{printed}");
    });
}
