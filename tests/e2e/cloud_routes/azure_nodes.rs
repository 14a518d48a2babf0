//! A detached table, and `nodes = true` with a scripted API server.

use std::sync::{Arc, Mutex};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::{Response, Server};
use serde_json::{Value, json};

use super::arm::Arm;
use super::{APPLY, FORCE, PODS, verdicts};
use crate::kubernetes::scripted;

fn node(name: &str, prefix: usize, address: &str) -> Value {
    let status = json!({"addresses": [{"address": address}]});
    json!({"metadata": {"name": name}, "spec": {"podCIDRs": [format!("100.96.{prefix}.0/24")]}, "status": status})
}

/// The Nodes of [`Arm::cluster`]. Once there are none, the server fails.
fn api_server() -> (Server, Arc<Mutex<Vec<Value>>>) {
    let nodes = (0..4).map(|n| node(&format!("node{n}"), n, &format!("10.0.0.1{n}")));
    let nodes = Arc::new(Mutex::new(Vec::from_iter(nodes)));
    let shared = nodes.clone();
    let server = Server::start(move |request| match &shared.lock().unwrap()[..] {
        [] => Response::new(500, ""),
        nodes => scripted::page(request, nodes.len(), |n| nodes[n].to_string()),
    });
    (server, nodes)
}

#[test]
fn a_detached_table_fails_only_if_it_holds_pod_routes() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        let table = Response::new(200, json!({"properties": {}}));
        arm.meddle(move |request, _| request.url.path().ends_with("/routeTables/t").then(|| table.clone()));
        let agent = Agent::new(&arm.config());
        assert_eq!(agent.check(PODS).reason, "TableDetached");
        assert_eq!(agent.cli(&FORCE).code, 3);
        arm.world().routes.clear();
        assert_eq!(agent.check(PODS).reason, "Ok");
    });
}

#[test]
fn the_nodes_tell_which_of_two_routes_is_the_old_one_and_which_routes_are_missing() {
    sandbox::isolated(|| {
        let (arm, (server, nodes)) = (Arm::cluster(), api_server());
        let agent = scripted::agent(&server, &(arm.config() + "nodes = true"));
        let mut unmanaged = node("outside", 20, "192.0.2.4");
        unmanaged["metadata"]["labels"] = json!({"kubernetes.azure.com/managed": "false"});
        nodes.lock().unwrap().push(unmanaged);
        assert_eq!(agent.check(PODS).reason, "Ok");
        arm.put_route("node1____100969024", "100.96.9.0/24", "10.0.0.11").unwrap();
        assert_eq!(verdicts(&agent, ["100.96.1.", "100.96.9."]), ["ok", "stale"]);
        agent.cli(&APPLY).success();
        assert_eq!(arm.deletions(), ["node1____100969024"]);
        arm.world().routes.clear();
        let found = agent.check(PODS);
        assert!(
            found.reason == "RouteMissing" && found.message.matches("no route leads").count() == 4,
            "{found:?}"
        );
    });
}

#[test]
fn a_prune_uses_the_nodes_only_from_a_fresh_listing_of_this_cluster_and_within_its_guard() {
    sandbox::isolated(|| {
        let (arm, (server, nodes)) = (Arm::cluster(), api_server());
        let agent = scripted::agent(&server, &(arm.config() + "nodes = true"));
        let set = |node: &dyn Fn(usize) -> Value| *nodes.lock().unwrap() = (0..4).map(node).collect();
        set(&|n| node("other-cluster", n, &format!("10.9.0.{n}")));
        assert_eq!(agent.cli(&FORCE).code, 3);
        set(&|n| node("shuffled", n + 4, &format!("10.0.0.1{n}")));
        let refusal = agent.cli(&APPLY);
        assert!(refusal.code == 1 && refusal.stderr.contains("4 of the 4"), "{refusal:?}");

        // The API server fails between the first look and the one before the deletion.
        let mut looks = 0;
        arm.meddle(move |request, _| {
            looks += usize::from(request.url.path().ends_with("/routeTables/t"));
            if looks == 2 {
                nodes.lock().unwrap().clear();
            }
            None
        });
        assert_eq!(agent.cli(&FORCE).code, 3);
        assert!(arm.deletions().is_empty());
        assert_eq!(agent.check(PODS).state, "unknown");
    });
}
