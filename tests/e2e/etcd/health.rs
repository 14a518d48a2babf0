//! The health and the alarms of the local member.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::Output;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{sandbox, wait};

use super::{Members, SUBJECT, section};
use crate::services::etcd::Etcd;

#[test]
fn a_member_without_a_quorum_is_unhealthy_and_certificates_may_come_late() {
    sandbox::isolated(|| {
        let mut members = Members::stopped(3);
        let cluster = &members.cluster;
        let mut agent = Agent::new(&(cluster.section(0) + "every = '200ms'"));
        agent.set_env("https_proxy", "http://127.0.0.1:1");
        fs::rename(cluster.path("client.key"), cluster.path("late.key")).unwrap();
        agent.start();
        assert!(agent.await_reason(SUBJECT, "CheckFailed").message.contains("client.key"));
        fs::rename(cluster.path("late.key"), cluster.path("client.key")).unwrap();
        assert!(agent.await_reason(SUBJECT, "Unhealthy").message.contains("refused"));

        (0..2).for_each(|member| members.resume(member));
        agent.await_message(SUBJECT, "MemberDown", "etcd-2 is down or cut off: 2 of 3 voters");
        members.stop(1);
        wait::until("the cause shows", || agent.condition(SUBJECT).unwrap().message.contains("no leader"));
        assert_eq!(agent.cli(&["status", SUBJECT]).code, 1);
        (1..3).for_each(|member| members.resume(member));
        agent.await_reason(SUBJECT, "Ok");
    });
}

#[test]
fn an_alarm_is_named_and_clears() {
    sandbox::isolated(|| {
        let (etcd, agent) = (Etcd::start(&["--quota-backend-bytes=100000"]), Agent::running(&section("")));
        let put = || Output::of(Command::new("etcdctl").args(["put", "key", &"x".repeat(100_000)]));
        wait::until("etcd is full", || put().stderr.contains("space exceeded"));
        assert!(agent.await_reason(SUBJECT, "Alarm").message.contains("NOSPACE on member"));
        etcd.ctl(&["alarm", "disarm"]);
        agent.await_reason(SUBJECT, "Ok");
    });
}

#[test]
fn a_server_that_is_not_etcd_is_never_healthy() {
    sandbox::isolated(|| {
        for (response, words) in [
            (Response::new(200, "{}"), "unexpected shape"),
            (Response::new(200, "<html>"), "other than JSON"),
            (Response::new(404, "Not Found"), "no JSON gateway"),
            (Response::Flood, "more than the limit"),
        ] {
            let server = Server::start(move |_| response.clone());
            let condition = Agent::new(&format!("[etcd.main]\nurl = '{}'", server.url)).check(SUBJECT);
            assert!(condition.reason == "Unhealthy" && condition.message.contains(words), "{condition:?}");
        }
    });
}
