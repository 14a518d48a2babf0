//! A program that could not start again is not stopped.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::shell;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{sandbox, wait};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::program::{IDLE, Program};
use super::{SUBJECT, section};

#[track_caller]
fn await_blocked(agent: &Agent, program: &Program, cause: &str) {
    wait::until(cause, || {
        assert_eq!(program.starts(), 1);
        agent
            .condition(SUBJECT)
            .is_some_and(|now| now.reason == "TokenExpired" && now.message.contains(cause))
    });
}

#[test]
fn a_service_that_it_requires_must_answer_at_the_time() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(5);
        let start_arm = || Server::start_on("127.0.0.1:8000", None, |_| Response::new(200, "{}"));
        let arm = start_arm();
        let agent = Agent::running(&format!(
            "{}[reach.arm]\nurl = 'http://127.0.0.1:8000/'\nevery = '1h'\n{}",
            imds.section("storage"),
            section(&["uploader"], "signal = 'TERM'\nrequires = ['arm']")
        ));
        agent.await_reason("reach:arm", "Ok");
        drop(arm);
        let program = Program::start(&["uploader"], IDLE);
        await_blocked(&agent, &program, "it needs reach:arm to start");
        let _arm = start_arm();
        program.await_starts(2);
    });
}

#[test]
fn a_pod_is_not_stopped_while_the_kubelet_is_down() {
    sandbox::isolated(|| {
        let (imds, program) = (Imds::fresh(5), Program::start(&["uploader"], IDLE));
        let mut agent = Agent::new(&(imds.section("storage") + &section(&["uploader"], "signal = 'TERM'")));
        let groups =
            agent.write("cgroup", "0::/kubepods.slice/kubepods-burstable.slice/cri-containerd-1.scope\n");
        shell(&format!("mount --bind {groups:?} /proc/{}/cgroup", program.pid()));
        agent.start();
        await_blocked(&agent, &program, "no kubelet runs");
        let _kubelet = Program::start(&["kubelet"], IDLE);
        program.await_starts(2);
    });
}

#[test]
fn a_stale_password_in_its_manifest_holds_the_restart_back() {
    sandbox::isolated(|| {
        let keystone = Server::start(|_| {
            let now = Timestamp::now();
            let token =
                json!({"issued_at": now, "expires_at": now + SignedDuration::from_secs(5), "catalog": []});
            Response::new(201, json!({"token": token}).to_string())
                .with_header("X-Subject-Token", format!("t{now}"))
        });
        let mut agent = Agent::new(&format!(
            "[token.storage]\nissuer = 'keystone'\ncredentials = 'openrc'\n{}",
            section(&["etcd-manager", "--cluster-name=etcd"], "signal = 'TERM'")
        ));
        let login = format!("OS_AUTH_URL={}/v3\nOS_USERNAME=kops\nOS_USER_DOMAIN_NAME=d\n", keystone.url);
        agent.write("openrc", login + "OS_PASSWORD=new-password\n");
        let (upper, work) =
            (agent.path("upper").display().to_string(), agent.path("work").display().to_string());
        shell(&format!(
            "mkdir {upper} {work} && mount -t overlay overlay -o lowerdir=/etc,upperdir={upper},workdir={work} /etc
             mkdir -p /etc/kubernetes/manifests"
        ));
        let write_manifest = |cluster: &str, password: &str| {
            let variables =
                [("OS_AUTH_URL", "https://k/v3"), ("OS_USERNAME", "kops"), ("OS_PASSWORD", password)];
            let container = json!({
                "command": ["/etcd-manager", format!("--cluster-name={cluster}")],
                "env": variables.map(|(name, value)| json!({"name": name, "value": value})),
            });
            let manifest = json!({"spec": {"containers": [container]}}).to_string();
            fs::write(format!("/etc/kubernetes/manifests/{cluster}.manifest"), manifest).unwrap();
        };
        write_manifest("etcd", "old-password");
        write_manifest("etcd-events", "old-password");
        let program = Program::start(&["etcd-manager", "--cluster-name=etcd"], IDLE);
        agent.start();
        await_blocked(&agent, &program, "OS_PASSWORD in /etc/kubernetes/manifests/etcd.manifest");
        assert!(!agent.log().contains("-password"));
        write_manifest("etcd", "new-password");
        program.await_starts(2);
    });
}
