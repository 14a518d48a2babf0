//! `[route.NAME] within`

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};

use super::network::{link, set_carrier};

const PODS: &str = "route:pods";
const CONFIG: &str = "[route.pods]\nwithin = ['100.96.0.0/11', 'fd96::/16']\ngrace = '1s'";

#[test]
fn a_next_hop_that_dies_with_no_traffic_is_raised_and_clears() {
    sandbox::isolated(|| {
        link(0);
        shell(
            "sysctl -qw net.ipv4.neigh.eth0.base_reachable_time_ms=1000 net.ipv4.neigh.eth0.delay_first_probe_time=1
             ip -n peer0 addr add 10.0.0.5/24 dev far
             ip route add 100.96.5.0/24 via 10.0.0.5
             ip route add 100.96.2.0/24 via 10.0.0.2
             ip route add 172.16.0.0/12 via 10.0.0.77",
        );
        let agent = Agent::running(CONFIG);
        assert_eq!(agent.await_reason(PODS, "Ok").message, "2 routes, with no dead next hop");
        shell("ip -n peer0 addr del 10.0.0.5/24 dev far");
        let dead = agent.await_reason(PODS, "DeadGateway");
        assert_eq!(dead.message, "route 100.96.5.0/24 via 10.0.0.5 dev eth0: the gateway does not answer");
        shell("ip -n peer0 addr add 10.0.0.5/24 dev far");
        agent.await_reason(PODS, "Ok");
        assert_eq!(shell("ip neigh show 10.0.0.77 nud all"), "", "a hop outside `within` was asked");
        set_carrier(0, false);
        agent.await_reason(PODS, "LinkDown");
    });
}

#[test]
fn check_finds_the_dead_hop_of_every_kind_of_route() {
    sandbox::isolated(|| {
        link(0);
        shell(
            "ip route add 100.96.1.0/24 nexthop via 10.0.0.2 nexthop via 10.0.0.11
             ip route add 100.96.2.0/24 via 10.0.0.12 table 7
             ip route add fd96:3::/64 nexthop via fd00::2 nexthop via fd00::13
             ip nexthop add id 1 via 10.0.0.2 dev eth0
             ip nexthop add id 2 via 10.0.0.14 dev eth0
             ip nexthop add id 3 group 1/2
             ip route add 100.96.4.0/24 nhid 3
             ip neigh add 10.0.0.12 dev eth0 lladdr 02:00:00:00:00:12 nud stale",
        );
        for compat_mode in [1, 0] {
            shell(&format!("sysctl -qw net.ipv4.nexthop_compat_mode={compat_mode}"));
            let report = Agent::new(CONFIG).cli(&["check", "--json", PODS]).json();
            let found = &report["conditions"][0];
            let faults = [found].into_iter().chain(found["others"].as_array().unwrap());
            let named = Vec::from_iter(
                faults.map(|it| it["message"].as_str().unwrap().split(" dev ").next().unwrap()),
            );
            let expected = [
                "route 100.96.1.0/24 via 10.0.0.11",
                "route 100.96.2.0/24 table 7 via 10.0.0.12",
                "route 100.96.4.0/24 via 10.0.0.14",
                "route fd96:3::/64 via fd00::13",
            ];
            assert_eq!((found["reason"].as_str().unwrap(), named), ("DeadGateway", expected.to_vec()));
        }
    });
}

#[test]
fn a_dead_hop_is_found_though_the_kernel_deletes_its_failed_entry() {
    sandbox::isolated(|| {
        link(0);
        // The second hop keeps the check waiting for several seconds after the first has failed.
        shell(
            "ip route add 100.96.1.0/24 via 10.0.0.11; ip route add 100.96.2.0/24 via 10.0.0.12
             ip neigh add 10.0.0.12 dev eth0 lladdr 02:00:00:00:00:12 nud stale",
        );
        let agent = Agent::new(CONFIG);
        std::thread::scope(|scope| {
            let check = scope.spawn(|| agent.check(PODS));
            hostkeel_tests::wait::until("the first hop fails", || {
                shell("ip neigh show 10.0.0.11").contains("FAILED")
            });
            shell("ip neigh del 10.0.0.11 dev eth0");
            assert!(check.join().unwrap().message.contains("via 10.0.0.11"));
        });
    });
}

#[test]
fn an_overlay_is_healthy_and_its_neighbour_entries_are_left_as_they_are() {
    sandbox::isolated(|| {
        link(0);
        shell(
            "ip route add 100.96.1.0/24 via 100.96.1.0 dev eth0 onlink
             ip neigh add 100.96.1.0 dev eth0 lladdr 02:00:00:00:00:01 nud permanent
             ip route add 100.96.2.0/24 via 10.0.0.8
             ip neigh add 10.0.0.8 dev eth0 lladdr 02:00:00:00:00:02 nud stale extern_learn
             ip route add 100.96.3.0/24 via 10.0.0.1",
        );
        let before = shell("ip -4 neigh");
        assert_eq!(Agent::new(CONFIG).check(PODS).reason, "Ok");
        assert_eq!(shell("ip -4 neigh"), before);
    });
}

#[test]
fn more_next_hops_than_the_neighbour_table_can_spare_are_not_asked() {
    sandbox::isolated(|| {
        link(0);
        shell(
            "for n in {1..600}; do
                 echo route add 100.96.$((n / 256)).$((n % 256)) via 10.9.$((n / 256)).$((n % 256)) dev eth0 onlink
             done | ip -batch -",
        );
        let found = Agent::new(CONFIG).check(PODS);
        assert!(found.state == "unknown" && found.hint.contains("gc_thresh3"), "{found:?}");
        assert_eq!(shell("ip -4 neigh show nud all dev eth0"), "");
    });
}

#[test]
fn losing_every_route_warns_but_deleting_a_dead_one_does_not() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add 100.96.9.0/24 via 10.0.0.9");
        let agent = Agent::running(CONFIG);
        agent.await_reason(PODS, "DeadGateway");
        shell("ip route del 100.96.9.0/24");
        agent.await_reason(PODS, "Ok");
        shell("ip route add 100.96.2.0/24 via 10.0.0.2");
        wait::until("the agent has looked", || agent.condition(PODS).unwrap().message.starts_with("1 route"));
        shell("ip addr del 10.0.0.1/24 dev eth0");
        agent.await_reason(PODS, "RouteLost");
    });
}

#[test]
fn routes_list_gives_each_route_its_own_verdict() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add 100.96.2.0/24 via 10.0.0.2; ip route add 100.96.9.0/24 via 10.0.0.9");
        let agent = Agent::new(&format!("{CONFIG}\nto = '192.0.2.4'"));
        let expected = "\
VERDICT      SUBJECT     ROUTE                                EVIDENCE
NoRoute      route:pods  to 192.0.2.4                         there is no route to 192.0.2.4
ok           route:pods  100.96.2.0/24 via 10.0.0.2 dev eth0  the link is up, and no request has gone unanswered
DeadGateway  route:pods  100.96.9.0/24 via 10.0.0.9 dev eth0  via 10.0.0.9 dev eth0: the gateway does not answer
";
        assert_eq!(agent.cli(&["routes", "list"]).success(), expected);
        assert_eq!(agent.cli(&["routes", "list", "other"]).code, 2);
        assert_eq!(agent.cli(&["routes", "prune", "pods"]).code, 2);
    });
}
