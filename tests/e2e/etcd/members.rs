//! Which members are up, in a cluster of several.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;
use nix::sys::signal::Signal;

use super::{Members, SUBJECT};

/// Gives the members' names these addresses, within the sandbox.
fn resolve_to(members: &Members, hosts: [u8; 3]) {
    let line = |(member, host)| format!("127.0.1.{host} etcd-{member}.internal.invalid\n");
    let file = members.cluster.path("hosts");
    fs::write(&file, hosts.into_iter().enumerate().map(line).collect::<String>()).unwrap();
    shell(&format!("mount --bind {file:?} /etc/hosts"));
}

fn fault_key(agent: &Agent) -> String {
    let status = agent.cli(&["status", "--json", SUBJECT]).json();
    status["conditions"][0]["key"].as_str().unwrap().into()
}

#[test]
fn each_member_is_asked_and_where_it_cannot_be_the_message_says_so() {
    sandbox::isolated(|| {
        let mut members = Members::start(3);
        let with_peers = Agent::running(&members.section(0));
        let by_name = Agent::running(&members.section(0).replace("peers =", "# peers ="));
        by_name.await_message(SUBJECT, "Ok", "does not resolve here), so etcd's own connections count");
        assert!(!with_peers.await_message(SUBJECT, "Ok", "3 of 3").message.contains("could not be asked"));

        resolve_to(&members, [1, 2, 9]);
        let words = "etcd-2 runs, but its name etcd-2.internal.invalid resolves to 127.0.1.9";
        assert!(by_name.await_message(SUBJECT, "MemberDown", words).hint.contains("/etc/hosts"));
        assert_eq!(with_peers.check(SUBJECT).reason, "Ok");
        resolve_to(&members, [1, 2, 3]);
        by_name.await_reason(SUBJECT, "Ok");

        members.signal(2, Signal::SIGSTOP);
        for agent in [&with_peers, &by_name] {
            agent.await_message(SUBJECT, "MemberDown", "127.0.1.3:4001 does not answer");
            assert_eq!(fault_key(agent), "etcd-2");
        }
        shell("umount /etc/hosts; umount /etc/hosts");
        members.signal(2, Signal::SIGCONT);
        by_name.await_message(SUBJECT, "Ok", "does not resolve here");
        members.stop(2);
        by_name.await_message(SUBJECT, "MemberDown", "does not resolve here");
    });
}

#[test]
fn a_frozen_member_is_found_even_where_no_name_resolves() {
    sandbox::isolated(|| {
        // Unlike 3.4, this version keeps its connection to a frozen member.
        let members = Members::start_with(hostkeel_tests::kubeadm::etcd_3_5("etcd"), 3);
        let agent = Agent::running(&members.section(0).replace("peers =", "# peers ="));
        agent.await_message(SUBJECT, "Ok", "does not resolve here");
        members.signal(2, Signal::SIGSTOP);
        agent.await_message(SUBJECT, "MemberDown", "127.0.1.3:4001 does not answer");
        let refusal = agent.cli(&["maintenance", "begin", "--timeout=0s"]);
        assert!(refusal.code == 1 && refusal.stderr.contains("etcd-2 is not up"), "{refusal:?}");
    });
}

#[test]
fn a_dead_member_is_told_from_lost_quorum_and_from_a_removed_one() {
    sandbox::isolated(|| {
        let mut members = Members::start(3);
        let (mut agent, survivor) =
            (Agent::running(&members.section(0)), Agent::running(&members.section(1)));
        agent.await_message(SUBJECT, "Ok", "3 of 3");
        members.stop(0);
        agent.await_reason(SUBJECT, "Unhealthy");
        assert_eq!(fault_key(&agent), "member");

        members.stop(2);
        for agent in [&agent, &survivor] {
            agent.await_message(
                SUBJECT,
                "Unhealthy",
                "etcd-0 and etcd-2 are down or cut off; etcd-1 has no leader",
            );
            assert_eq!(fault_key(agent), "quorum");
        }
        members.resume(2);
        agent.stop();
        members.remove(0);
        agent.start();
        agent.await_message(SUBJECT, "Unhealthy", "has been removed");
        assert_eq!(fault_key(&agent), "removed");
    });
}

#[test]
fn the_strict_gate_holds_once_one_of_three_members_is_removed() {
    sandbox::isolated(|| {
        let mut members = Members::start(3);
        let agent = Agent::running(&members.section(0).replace("peers =", "# peers ="));
        agent.cli(&["wait", "--strict", SUBJECT]).success();
        members.remove(2);
        let gate = agent.cli(&["wait", "--strict", "--timeout=1s", SUBJECT]);
        assert!(gate.code == 1 && gate.stderr.contains("NoSpareMember"), "{gate:?}");
    });
}
