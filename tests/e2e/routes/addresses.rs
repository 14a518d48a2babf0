//! `[route.NAME] to`

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;

use super::network::{link, send_packet, set_carrier};

const PEERS: &str = "route:peers";

fn watching(keys: &str) -> Agent {
    let agent = Agent::running(&format!("[route.peers]\ngrace = '0s'\n{keys}"));
    agent.await_reason(PEERS, "Ok");
    agent
}

#[test]
fn a_deleted_route_is_raised_though_the_default_takes_over_and_clears_when_fixed() {
    sandbox::isolated(|| {
        link(0);
        link(1);
        shell("ip route add default via 10.0.0.2; ip route add 192.0.2.0/24 via 10.0.1.2");
        let agent = watching(
            "to = ['192.0.2.4', '10.0.1.1']\nvia = '10.0.1.2'\n\
             [route.by_dev]\nto = '192.0.2.4'\ndev = 'eth1'\ngrace = '0s'\n[route.any]\nto = '192.0.2.4'",
        );
        shell("ip route del 192.0.2.0/24");
        let wrong = agent.await_reason(PEERS, "WrongRoute");
        assert_eq!(wrong.state, "fail");
        assert_eq!(
            wrong.message,
            "192.0.2.4 takes route default via 10.0.0.2 dev eth0 src 10.0.0.1, and should go via 10.0.1.2"
        );
        agent.await_reason("route:by_dev", "WrongRoute");
        assert_eq!(agent.check("route:any").reason, "Ok");
        shell("ip route add 192.0.2.0/24 via 10.0.1.2");
        agent.await_reason(PEERS, "Ok");
        agent.await_reason("route:by_dev", "Ok");
    });
}

#[test]
fn routes_that_vanish_with_no_event_are_noticed() {
    sandbox::isolated(|| {
        link(0);
        let add = "ip route add 192.0.2.0/24 via 10.0.0.2";
        shell(add);
        let agent = watching("to = '192.0.2.4'");
        for (fault, fix) in [
            ("ip addr del 10.0.0.1/24 dev eth0", "ip addr add 10.0.0.1/24 dev eth0"),
            ("ip link set eth0 down", "ip link set eth0 up"),
        ] {
            shell(fault);
            agent.await_reason(PEERS, "NoRoute");
            shell(&format!("{fix}; {add}"));
            agent.await_reason(PEERS, "Ok");
        }
        shell(
            "ip nexthop add id 1 via 10.0.0.2 dev eth0; ip route replace 192.0.2.0/24 nhid 1; ip nexthop del id 1",
        );
        agent.await_reason(PEERS, "NoRoute");
    });
}

#[test]
fn a_lost_carrier_is_link_down_in_both_families() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add 192.0.2.0/24 via 10.0.0.2; ip route add 2001:db8::/32 via fd00::2");
        let agent = watching("to = '192.0.2.4'\n[route.six]\nto = '2001:db8::4'\ngrace = '0s'");
        for (carrier, reason) in [(false, "LinkDown"), (true, "Ok")] {
            set_carrier(0, carrier);
            assert!(agent.await_reason(PEERS, reason).message.contains("dev eth0"));
            agent.await_reason("route:six", reason);
        }
    });
}

#[test]
fn a_blackhole_counts_only_where_the_lookup_ends_in_it() {
    sandbox::isolated(|| {
        link(0);
        for (block, to, gateway) in
            [("100.96.1.0/26", "100.96.1.5", "10.0.0.2"), ("fd96::/64", "fd96::5", "fd00::2")]
        {
            let agent = Agent::new(&format!("[route.peers]\nto = '{to}'\n[route.pods]\nwithin = '{block}'"));
            assert_eq!(agent.check(PEERS).reason, "NoRoute");
            for kind in ["unreachable", "prohibit", "blackhole"] {
                shell(&format!("ip route replace {kind} {block} proto bird"));
                let found = agent.check(PEERS);
                assert!(found.reason == "Blackholed" && found.message.contains(kind), "{found:?}");
            }
            assert_eq!(agent.check("route:pods").reason, "Ok");
            shell(&format!("ip route add {to} via {gateway}"));
            assert_eq!(agent.check(PEERS).reason, "Ok");
        }
    });
}

#[test]
fn policy_rules_and_other_tables_decide_the_route() {
    sandbox::isolated(|| {
        link(0);
        link(1);
        shell("ip route add default via 10.0.0.2; ip route add 0.0.0.0/0 via inet6 fd00:1::2 table 1000");
        let agent = watching("to = '192.0.2.4'\ndev = 'eth0'");
        shell("ip rule add to 192.0.2.0/24 table 1000");
        let wrong = agent.await_reason(PEERS, "WrongRoute");
        assert!(wrong.message.contains("default table 1000 via fd00:1::2 dev eth1"), "{wrong:?}");
        shell("ip rule add to 192.0.2.4 blackhole");
        agent.await_reason(PEERS, "Blackholed");
    });
}

#[test]
fn a_gateway_that_traffic_found_dead_is_raised_and_clears_by_itself() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add 192.0.2.0/24 via 10.0.0.9");
        let agent = watching("to = '192.0.2.4'");
        send_packet("192.0.2.4");
        agent.await_reason(PEERS, "DeadGateway");
        shell("ip -n peer0 addr add 10.0.0.9/24 dev far");
        agent.await_reason(PEERS, "Ok");
    });
}

#[test]
fn a_fault_within_its_grace_changes_nothing_but_check_sees_it() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add 192.0.2.0/24 via 10.0.0.2");
        let agent = watching("to = '192.0.2.4'\n[route.patient]\nto = '192.0.2.4'\ngrace = '1h'");
        agent.await_reason("route:patient", "Ok");
        shell("ip route del 192.0.2.0/24");
        agent.await_reason(PEERS, "NoRoute");
        assert_eq!(agent.check("route:patient").reason, "NoRoute");
        assert_eq!(agent.condition("route:patient").unwrap().reason, "Ok");
    });
}
