//! `nodes = true` in `[route.NAME]`

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::{Cluster, GATEWAY};

use super::{add_node, await_words, kubectl};

const PODS: &str = "route:pods";

/// The Node `worker` has 100.96.1.0/24, and the address of the test itself. `agent` runs on `cp1`.
pub fn a_missing_route_and_a_reused_address_are_raised_and_cleared(cluster: &Cluster, agent: &Agent) {
    let host = &cluster.nodes[0];
    let found = agent.await_reason(PODS, "RouteMissing");
    assert_eq!(found.message, "no route leads to 100.96.1.0/24 on the Node worker");
    // As flannel's host-gw and VXLAN backends make them.
    host.shell(&format!(
        "ip route add 100.96.1.0/24 via {GATEWAY}
         ip link add flannel.1 up type vxlan id 1 dstport 8472
         ip neigh add 100.96.3.0 dev flannel.1 lladdr 02:00:00:00:00:01 nud permanent
         ip route add 100.96.3.0/24 via 100.96.3.0 dev flannel.1 onlink"
    ));
    add_node(cluster, "overlay", "100.96.3.0/24", "10.77.0.33");
    await_words(agent, PODS, "Ok", "2 routes");
    assert_eq!(agent.check(PODS).reason, "Ok");

    kubectl(cluster, "delete node worker");
    add_node(cluster, "new", "100.96.2.0/24", GATEWAY);
    let found = await_words(agent, PODS, "StaleRoute", "is now the Node new, whose prefix is 100.96.2.0/24");
    let listing = agent.cli(&["routes", "list"]).success();
    assert!(listing.contains("StaleRoute") && listing.contains("RouteMissing"), "{listing}");
    host.shell(&format!(
        "{}; ip route add 100.96.2.0/24 via {GATEWAY}",
        found.hint.split('`').nth(1).unwrap()
    ));
    agent.await_reason(PODS, "Ok");
}
