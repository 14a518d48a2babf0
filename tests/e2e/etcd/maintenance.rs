//! `hostkeel maintenance`, where etcd alone decides. `control_plane` has the cases with API servers.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::Output;
use hostkeel_tests::{sandbox, wait};

use super::{Members, SUBJECT};
use crate::mounts::disk::{Disk, in_sandbox};

fn begin(agent: &Agent, flags: &[&str]) -> Output {
    agent.cli(&[&["maintenance", "begin", "--timeout=0s"], flags].concat())
}

fn await_turn(agent: &Agent, flags: &[&str]) {
    agent.cli(&[&["maintenance", "begin", "--timeout=2m"], flags].concat()).success();
}

fn end(agent: &Agent) -> String {
    agent.cli(&["maintenance", "end"]).success()
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    assert!(output.code == 1 && output.stderr.contains(words), "{output:?}");
}

#[test]
fn without_etcd_or_with_two_voters_it_refuses_at_once_unless_downtime_is_allowed() {
    sandbox::isolated(|| {
        let members = Members::start(2);
        let [first, second] = [0, 1].map(|member| Agent::new(&members.section(member)));
        for (agent, words) in [(&Agent::new(""), "as with SQLite"), (&first, "fewer than three voters (2)")] {
            assert_refused(agent.cli(&["maintenance", "begin"]), words);
            begin(agent, &["--allow-downtime"]).success();
            if words.contains("voters") {
                assert_refused(begin(&second, &["--allow-downtime"]), "the turn is held by");
            }
            assert_eq!(end(agent), "The turn is given back.\n");
            assert_eq!(end(agent), "This node did not have the turn.\n");
        }
        assert_eq!(begin(&first, &["--for=2d"]).code, 2);
    });
}

#[test]
fn the_turn_is_its_members_until_it_is_given_back_or_lapses() {
    sandbox::isolated(|| {
        let mut members = Members::start(3);
        let [first, second] = [0, 1].map(|member| Agent::running(&members.section(member)));
        first.await_message(SUBJECT, "Ok", "3 of 3");
        await_turn(&first, &[]);
        // The last release takes this key for a restart, and shows its value.
        assert!(
            members
                .cluster
                .ctl(1, &["get", "/hostkeel/restart-lock"])
                .stdout
                .contains("for maintenance until")
        );
        assert_eq!(end(&second), "This node did not have the turn.\n");
        assert_refused(begin(&second, &[]), "for maintenance until");

        members.stop(0);
        second.await_message(SUBJECT, "MemberDown", "it has the turn for maintenance");
        // This goes through another member, and gives the turn a new term.
        await_turn(&first, &["--for=3s"]);
        wait::until("the turn lapses", || !second.condition(SUBJECT).unwrap().message.contains("the turn"));
        wait::until("only the quorum is in the way", || {
            begin(&second, &[]).stderr.contains("etcd-0 is not up")
        });

        members.resume(0);
        await_turn(&second, &[]);
        end(&second);
        members.cluster.ctl(1, &["put", "/hostkeel/restart-lock", "cp9, for process 7"]).success();
        let waited = first.cli(&["maintenance", "begin", "--timeout=3s"]);
        assert_refused(waited, "the turn is held by cp9, for process 7");
    });
}

#[test]
fn a_node_with_two_etcds_takes_the_turn_in_both_or_in_neither() {
    sandbox::isolated(|| {
        let (members, events) = (
            Members::start(1),
            crate::services::etcd::Etcd::start(&["--listen-peer-urls=http://127.0.0.1:2390"]),
        );
        let agent = Agent::new(&(members.section(0) + &super::section("").replace("main", "other")));
        let is_locked = || !members.cluster.ctl(0, &["get", "/hostkeel/restart-lock"]).success().is_empty();
        events.ctl(&["put", "/hostkeel/restart-lock", "another"]);
        assert_refused(begin(&agent, &["--allow-downtime"]), "etcd:other: the turn is held by another");
        assert!(!is_locked());
        events.ctl(&["del", "/hostkeel/restart-lock"]);
        begin(&agent, &["--allow-downtime"]).success();
        assert!(is_locked() && events.ctl(&["get", "/hostkeel/restart-lock"]).contains("maintenance"));
        end(&agent);
        assert!(!is_locked() && events.ctl(&["get", "--prefix", "/hostkeel"]).is_empty());
    });
}

#[test]
fn a_node_that_would_not_come_back_waits_until_that_is_silenced() {
    in_sandbox(|| {
        let _disk = Disk::mounted("ext4", "/mnt/etcd");
        let mut agent = Agent::new("[mount.etcd]\npath = '/mnt/etcd'");
        assert_refused(begin(&agent, &["--allow-downtime"]), "mount:etcd is WontRestart");
        agent.start();
        agent.await_reason("mount:etcd", "WontRestart");
        assert_refused(begin(&agent, &["--allow-downtime"]), "mount:etcd is WontRestart");
        agent.cli(&["silence", "mount:etcd", "1h"]).success();
        begin(&agent, &["--allow-downtime"]).success();
    });
}
