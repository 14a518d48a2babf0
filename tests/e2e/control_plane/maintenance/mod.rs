//! `hostkeel maintenance` on three nodes with real etcd and API servers.

mod pages;

use std::thread;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::Program::ApiServer;
use hostkeel_tests::kubeadm::{Cluster, Options};
use hostkeel_tests::process::Output;
use hostkeel_tests::{sandbox, wait};

fn begin(agent: &Agent) -> Output {
    agent.cli(&["maintenance", "begin", "--timeout=0s"])
}

#[test]
fn exactly_one_of_three_nodes_gets_the_turn_and_none_without_another_api_server() {
    sandbox::isolated(|| {
        let mut cluster = Cluster::start(Options { nodes: 3, ..Options::default() });
        let agents = Vec::from_iter(
            cluster.nodes.iter().map(|node| node.agent(&node.agent("").cli(&["init"]).success())),
        );
        for race in 0..100 {
            let outputs = thread::scope(|scope| {
                let runners = Vec::from_iter(agents.iter().map(|agent| scope.spawn(|| begin(agent))));
                Vec::from_iter(runners.into_iter().map(|runner| runner.join().unwrap()))
            });
            let winners = Vec::from_iter((0..3).filter(|&node| outputs[node].code == 0));
            assert_eq!(winners.len(), 1, "race {race}: {outputs:#?}");
            agents[winners[0]].cli(&["maintenance", "end"]).success();
        }

        (1..3).for_each(|node| cluster.nodes[node].stop(ApiServer));
        let refusal = agents[0].cli(&["maintenance", "begin", "--timeout=2s", "--allow-downtime"]);
        assert!(refusal.code == 1 && refusal.stderr.contains("no other API server is ready"), "{refusal:?}");
        println!("{}", refusal.stderr);
        // The one that is left serves while this node is down.
        agents[1].cli(&["maintenance", "begin", "--for=5s"]).success();
        wait::until("the turn lapses", || begin(&agents[2]).code == 0);
    });
}
