//! The steps below TLS: name, route and connection.

use std::net::TcpListener;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;

use super::{API, expect, section};
use crate::routes::network::link;

/// Makes the resolver know only `hosts`, and ask a name server that is not there.
fn resolve_only(agent: &Agent, hosts: &str) {
    let files = [
        ("hosts", hosts),
        ("resolv.conf", "nameserver 127.0.0.1\n"),
        ("nsswitch.conf", "hosts: files dns\n"),
    ];
    for (name, content) in files {
        shell(&format!("mount --bind {} /etc/{name}", agent.write(name, content).display()));
    }
}

#[test]
fn a_closed_port_is_refused_until_something_listens() {
    sandbox::isolated(|| {
        let agent = Agent::running(&section("tcp://[::1]:2380"));
        assert!(agent.await_reason(API, "Refused").message.contains("tried [::1]:2380"));
        let _listener = TcpListener::bind("[::1]:2380").unwrap();
        agent.await_reason(API, "Ok");
    });
}

#[test]
fn no_route_and_dropped_packets_are_told_apart() {
    sandbox::isolated(|| {
        link(0);
        let agent = Agent::new(&(section("https://192.0.2.4/readyz") + "timeout = '2s'"));
        expect(&agent, "NoRoute", "tried 192.0.2.4:443 (no route)");
        shell("ip route add blackhole 192.0.2.0/24");
        expect(&agent, "NoRoute", "blackhole");
        // The peer does not forward, and so drops the packets in silence.
        shell(
            "ip netns exec peer0 sysctl -qw net.ipv4.ip_forward=0; ip route replace 192.0.2.0/24 via 10.0.0.2",
        );
        let found = expect(
            &agent,
            "TimedOut",
            "192.0.2.4:443 (route 192.0.2.0/24 via 10.0.0.2 dev eth0 src 10.0.0.1)",
        );
        assert!(found.hint.contains("firewalls") && found.hint.contains("authorized address ranges"));
    });
}

#[test]
fn a_name_that_does_not_resolve_is_dns_failed() {
    sandbox::isolated(|| {
        let agent = Agent::new(&section("https://api.test/readyz"));
        resolve_only(&agent, "");
        expect(&agent, "DnsFailed", "api.test");
    });
}

#[test]
fn any_address_of_a_name_will_do() {
    sandbox::isolated(|| {
        let agent = Agent::new(&section("tcp://api.test:2380"));
        resolve_only(&agent, "2001:db8::4 api.test\n::1 api.test\n127.0.0.1 api.test\n");
        shell(&format!("mount --bind {} /etc/host.conf", agent.write("host.conf", "multi on\n").display()));
        expect(&agent, "Refused", ":2380");
        let _listener = TcpListener::bind("127.0.0.1:2380").unwrap();
        expect(&agent, "Ok", "tried 127.0.0.1:2380");
    });
}
