//! The shipped alert rules, as they are, with real Prometheus and Alertmanager.

use hostkeel_tests::process::shell;
use hostkeel_tests::wait;

use super::Watched;
use crate::services::prometheus::{Alertmanager, Prometheus};

const PODS: &str = "route:pods";

/// The test's own interface answers for it.
const WORKER: &str = "10.77.0.21";

pub fn a_dead_worker_is_one_page_and_one_recovery(watched: &mut Watched) {
    shell(&format!("ip address add {WORKER}/24 dev kube0"));
    for (node, agent) in watched.cluster.nodes.iter().zip(&watched.agents) {
        node.shell(&format!(
            "sysctl -qw net.ipv4.neigh.kube0.base_reachable_time_ms=1000 net.ipv4.neigh.kube0.delay_first_probe_time=1
            ip route add 10.244.5.0/24 via {WORKER}"
        ));
        let config = std::fs::read_to_string(agent.path("hostkeel.toml")).unwrap();
        let metrics = format!("[metrics]\nlisten = '{}:9169'\n", node.address);
        agent.reload(&(config.replace("watch_host = false", "watch_host = true") + &metrics));
    }
    let targets: Vec<_> = watched.cluster.nodes.iter().map(|node| format!("{}:9169", node.address)).collect();
    let (alertmanager, prometheus) = (Alertmanager::start(), Prometheus::start(&targets));
    (0..3).for_each(|node| drop(watched.expect(node, PODS, "Ok", "1 route")));

    shell(&format!("ip address del {WORKER}/24 dev kube0"));
    for node in 0..3 {
        watched.expect(node, PODS, "DeadGateway", WORKER);
        watched.expect(node, "route:kernel", "Ok", "");
        assert_eq!(
            watched.agents[node].cli(&["status", "route"]).code,
            0,
            "a worker does not fail this node"
        );
    }
    wait::until("the page arrives", || !alertmanager.pages().is_empty());
    assert_eq!(prometheus.query("ALERTS{alertstate='firing'} or ALERTS{severity='critical'}").len(), 1);

    shell(&format!("ip address add {WORKER}/24 dev kube0"));
    wait::until("the recovery arrives", || alertmanager.pages().last().unwrap()["status"] == "resolved");
    let pages = alertmanager.pages();
    assert!(pages.len() == 2 && pages.iter().all(|page| page["labels"]["subject"] == PODS), "{pages:#?}");
    println!("{}", pages[0]);
}
