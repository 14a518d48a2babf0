//! `route:kernel`

use std::thread::sleep;
use std::time::{Duration, Instant};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};
use nix::sys::signal::Signal;

use super::network::{link, send_packet, set_carrier};

const KERNEL: &str = "route:kernel";

fn watching() -> Agent {
    let agent = Agent::running("watch_host = true");
    agent.await_reason(KERNEL, "Ok");
    agent
}

#[test]
fn loopback_alone_and_what_network_plugins_do_are_quiet() {
    sandbox::isolated(|| {
        let agent = Agent::new("watch_host = true");
        assert_eq!(agent.check(KERNEL).reason, "Ok");
        link(0);
        shell(
            "ip route add default via 10.0.0.2 congctl reno
             # docker0 with no container
             ip link add docker0 up type bridge
             ip link add port master docker0 type veth peer name other
             ip addr add 172.17.0.1/16 dev docker0
             ip route add fd17::/64 dev docker0
             # Calico
             ip route add blackhole 100.96.1.0/26 proto bird
             ip link add cali1 up type veth peer name pod
             ip route add 100.96.1.5 dev cali1
             # flannel
             ip link add flannel.1 up type vxlan id 1 dstport 8472
             ip neigh add 100.97.2.0 dev flannel.1 lladdr 02:00:00:00:00:01 nud permanent
             ip route add 100.97.2.0/24 via 100.97.2.0 dev flannel.1 onlink
             # Cilium
             ip link add cilium_host up type veth peer name cilium_net
             ip link set cilium_net up
             ip addr add 100.98.0.9/32 dev cilium_host
             ip route add 100.98.0.0/24 via 100.98.0.9 dev cilium_host
             ip neigh add 100.98.0.9 dev cilium_host nud failed
             ip route add local default dev lo table 2004",
        );
        wait::until("cilium_host has a carrier", || {
            !shell("ip route show dev cilium_host").contains("linkdown")
        });
        assert!(shell("ip route show dev cali1").contains("linkdown"));
        let found = agent.check(KERNEL);
        assert_eq!(
            (found.reason.as_str(), found.message.as_str()),
            ("Ok", "3 routes, with no dead next hop")
        );
    });
}

#[test]
fn a_dhcp_renewal_is_quiet_and_a_lasting_loss_is_not() {
    sandbox::isolated(|| {
        link(0);
        let add = "ip route add default via 10.0.0.2";
        shell(add);
        let agent = watching();
        shell(&format!("ip route del default; sleep 2; {add}; ip route add 192.0.2.0/24 via 10.0.0.2"));
        wait::until("the agent has looked", || {
            agent.condition(KERNEL).unwrap().message.starts_with("2 routes")
        });
        assert!(!agent.log().contains("RouteLost"));
        shell("ip route del default");
        assert_eq!(agent.await_reason(KERNEL, "RouteLost").state, "warn");
        shell(add);
        agent.await_reason(KERNEL, "Ok");
    });
}

#[test]
fn a_lost_route_stands_across_a_restart_until_it_is_accepted() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add default via 10.0.0.2");
        let mut agent = watching();
        shell("ip route del default");
        agent.await_reason(KERNEL, "RouteLost");
        agent.stop();
        agent.start();
        assert_ne!(agent.condition(KERNEL).unwrap().reason, "Ok");
        agent.await_reason(KERNEL, "RouteLost");
        agent.cli(&["accept", KERNEL]).success();
        agent.await_reason(KERNEL, "Ok");
    });
}

#[test]
fn it_sends_nothing_and_hears_of_a_dead_gateway_and_a_dead_link() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add default via 10.0.0.9");
        let agent = watching();
        assert_eq!(agent.check(KERNEL).reason, "Ok");
        assert_eq!(shell("ip -4 neigh show nud all dev eth0"), "");
        // Under steady traffic the entry is hardly ever seen to have failed.
        wait::until("the gateway is reported", || {
            send_packet("192.0.2.4");
            sleep(Duration::from_millis(200));
            agent.condition(KERNEL).unwrap().reason == "DeadGateway"
        });
        shell("ip -n peer0 addr add 10.0.0.9/24 dev far");
        wait::until("the fault clears", || {
            send_packet("192.0.2.4");
            agent.condition(KERNEL).unwrap().reason == "Ok"
        });
        set_carrier(0, false);
        assert!(agent.await_reason(KERNEL, "LinkDown").message.contains("default via 10.0.0.9 dev eth0"));
    });
}

#[test]
fn a_change_among_fifty_thousand_lost_events_is_not_lost() {
    sandbox::isolated(|| {
        link(0);
        shell("ip route add default via 10.0.0.2");
        let agent = watching();
        agent.signal(Signal::SIGSTOP);
        shell(
            r#"awk 'BEGIN { for (n = 0; n < 50000; n++) printf "route add 100.96.%d.%d via 10.0.0.2\n", n / 256, n % 256 }' |
                   ip -batch -
               ip route del default"#,
        );
        assert_ne!(shell("awk 'NR > 1 { drops += $9 } END { print drops }' /proc/net/netlink"), "0");
        agent.signal(Signal::SIGCONT);
        agent.await_reason(KERNEL, "RouteLost");
        shell("ip route add default via 10.0.0.2");
        assert_eq!(agent.await_reason(KERNEL, "Ok").message, "50001 routes, with no dead next hop");
    });
}

#[test]
fn a_storm_of_events_costs_at_most_ten_reads_a_second() {
    sandbox::isolated(|| {
        link(0);
        let (mut agent, start) = (Agent::new("watch_host = true"), Instant::now());
        agent.set_env("HOSTKEEL_LOG", "debug");
        agent.start();
        shell("for n in {1..200}; do ip route add 100.96.$n.0/24 via 10.0.0.2; sleep 0.01; done");
        wait::until("the agent has caught up", || {
            agent.condition(KERNEL).unwrap().message.starts_with("200 routes")
        });
        let reads = agent.log().matches("read the kernel's routes").count() as u128;
        assert!((1..=2 + start.elapsed().as_millis() / 100).contains(&reads), "{reads}");
    });
}

#[test]
fn a_dead_worker_raises_only_the_section_that_watches_its_route() {
    sandbox::isolated(|| {
        link(0);
        shell(
            "ip route add default via 10.0.0.2
             ip route add 100.96.5.0/24 via 10.0.0.5
             ip route add 192.0.2.5 via 10.0.0.5
             ip neigh add 10.0.0.5 dev eth0 nud failed",
        );
        let agent = Agent::new("watch_host = true");
        assert_eq!(agent.check(KERNEL).reason, "DeadGateway");
        for key in ["within = '100.96.0.0/11'", "to = '100.96.5.1'"] {
            agent.configure(&format!("watch_host = true\n[route.pods]\n{key}"));
            assert_eq!(agent.check("route:pods").reason, "DeadGateway");
            assert_eq!(agent.check(KERNEL).message, "1 route, with no dead next hop");
        }
        // The default route stays with the host, even where a section uses its gateway.
        shell("ip route replace default via 10.0.0.5");
        assert_eq!(agent.check(KERNEL).reason, "DeadGateway");
    });
}
