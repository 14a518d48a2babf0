//! `[host.NAME]`. Nothing is used up: a sandbox shows the agent other figures, or has a tiny range of ports.

use std::net::{TcpListener, TcpStream};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;

#[test]
fn low_memory_warns_and_clears() {
    isolated(|| {
        let mut agent = Agent::new("[host.memory]\nevery = '100ms'");
        let meminfo = |available: u32| format!("MemTotal: 4194304 kB\nMemAvailable: {available} kB\n");
        shell(&format!("mount --bind {:?} /proc/meminfo", agent.write("meminfo", meminfo(20480))));
        agent.start();
        agent.await_message(
            "host:memory",
            "LowMemory",
            "only 20 MiB of 4 GiB is available; the largest user is ",
        );
        agent.write("meminfo", meminfo(2 << 20));
        agent.await_reason("host:memory", "Ok");
    });
}

#[test]
fn connections_that_use_up_the_local_ports_are_named_by_their_destination() {
    isolated(|| {
        shell("sysctl -qw net.ipv4.ip_local_port_range='40000 40009'");
        let agent = Agent::new("[host.limits]");
        assert!(!agent.check("host:limits").message.contains("local ports are in use"));
        let server = TcpListener::bind("127.0.0.1:2379").unwrap();
        let _clients = [(); 9].map(|()| TcpStream::connect(server.local_addr().unwrap()).unwrap());
        let expected =
            "9 of 10 local ports are in use; the largest user is connections to 127.0.0.1:2379, with 9";
        assert_eq!(agent.check("host:limits").message, expected);
    });
}

#[test]
fn every_part_can_be_judged_on_this_kernel() {
    let agent = Agent::new("[host.memory]\n[host.cpu]\n[host.clock]\n[host.limits]");
    for subject in ["host:memory", "host:cpu", "host:clock", "host:limits"] {
        let found = agent.check(subject);
        assert!(["ok", "warn"].contains(&found.state.as_str()), "{found:?}");
    }
}
