//! Whose data etcd holds, and its keys, with values that the tests write.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::Output;
use hostkeel_tests::{sandbox, wait};
use serde_json::{Value, json};

use super::{KEY, SUBJECT, encryption_config, section};
use crate::services::etcd::{Etcd, URL};

const KUBE_SYSTEM: &str = "/registry/namespaces/kube-system";

fn set_uid(etcd: &Etcd, uid: &str) {
    etcd.ctl(&["put", KUBE_SYSTEM, &json!({"metadata": {"uid": uid}}).to_string()]);
}

/// In one transaction.
fn store_secrets(agent: &Agent, names: impl Iterator<Item = String>, value: &str) {
    let put = |name| {
        let [key, value] =
            [&format!("/registry/secrets/ns/{name}"), value].map(|text| BASE64_STANDARD.encode(text));
        json!({"request_put": {"key": key, "value": value}})
    };
    let body = agent.write("body", json!({"success": names.map(put).collect::<Value>()}).to_string());
    let mut curl = Command::new("curl");
    Output::of(curl.args(["-sSf", "--json", &format!("@{}", body.display()), &format!("{URL}/v3/kv/txn")]))
        .success();
}

#[test]
fn the_first_cluster_seen_is_kept_until_another_is_accepted() {
    sandbox::isolated(|| {
        let (etcd, mut agent) = (Etcd::start(&[]), Agent::new(&section("")));
        assert!(agent.check(SUBJECT).message.contains(&etcd.cluster_id()));
        assert!(!agent.path("state/etcd-main.json").exists(), "check stores nothing");
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        set_uid(&etcd, "first-uid");
        wait::until("the UID takes over", || agent.condition(SUBJECT).unwrap().message.contains("first-uid"));
        assert!(!agent.log().contains("WrongCluster"));

        etcd.ctl(&["del", KUBE_SYSTEM]);
        assert!(agent.await_reason(SUBJECT, "WrongCluster").message.contains("there is no kube-system"));
        set_uid(&etcd, "second-uid");
        assert!(agent.check(SUBJECT).hint.contains("hostkeel accept etcd:main"));
        assert!(agent.cli(&["accept", SUBJECT]).success().contains("second-uid"));
        agent.await_reason(SUBJECT, "Ok");

        agent.write("state/etcd-main.json", "damaged");
        assert_eq!(agent.check(SUBJECT).reason, "CheckFailed");
        for subject in ["etcd:other", "token:main"] {
            assert_eq!(agent.cli(&["accept", subject]).code, 2);
        }
    });
}

#[test]
fn a_pin_holds_on_a_host_that_remembers_nothing_and_accept_does_not_undo_it() {
    sandbox::isolated(|| {
        let (etcd, agent) = (Etcd::start(&[]), Agent::new(&section("cluster = 'RIGHT-UID'")));
        set_uid(&etcd, "wrong-uid");
        let refusal = agent.cli(&["accept", SUBJECT]);
        assert!(refusal.code == 1 && refusal.stderr.contains("pins another"), "{refusal:?}");
        assert_eq!(agent.check(SUBJECT).reason, "WrongCluster");
        set_uid(&etcd, "right-uid");
        assert!(agent.check(SUBJECT).message.contains("matches the pin"));
    });
}

#[test]
fn every_secret_is_counted_whatever_its_size_and_the_fault_clears_with_them() {
    sandbox::isolated(|| {
        let etcd = Etcd::start(&["--max-txn-ops=1000"]);
        let mut agent = Agent::new(&section("encryption_config = 'encryption.yaml'"));
        let names = |prefix: &'static str, count| (0..count).map(move |number| format!("{prefix}{number}"));
        store_secrets(&agent, names("a", 700), "k8s:enc:aescbc:v1:key:hunter2");
        store_secrets(&agent, names("b", 10), "hunter2 in the clear");
        store_secrets(&agent, names("lost", 300), "k8s:enc:secretbox:v1:key:hunter2");
        // Together, they are more than one reply may hold.
        for name in names("lost-large", 16) {
            store_secrets(
                &agent,
                [name].into_iter(),
                &format!("k8s:enc:kms:v2:vault:{}", "x".repeat(1 << 20)),
            );
        }
        let revision = || etcd.ctl(&["get", "x", "-w", "fields"]);
        let before = revision();
        agent.start();
        assert!(agent.await_reason(SUBJECT, "CheckFailed").message.contains("encryption.yaml"));
        agent.write("encryption.yaml", encryption_config(&["key"]));
        let message = agent.await_reason(SUBJECT, "UnknownEncryptionKey").message;
        assert!(
            message.contains("kms:vault for 16 secrets, and secretbox:key for 300 secrets;"),
            "{message}"
        );
        assert_eq!(revision(), before, "the agent writes nothing");

        etcd.ctl(&["del", "--prefix", "/registry/secrets/ns/lost"]);
        agent.write("encryption.yaml", encryption_config(&["key"]));
        assert!(agent.await_reason(SUBJECT, "Ok").message.contains("710 secrets"));
        agent.write("encryption.yaml", format!("resources: {KEY}: ["));
        agent.await_reason(SUBJECT, "CheckFailed");
        assert!(!agent.log().contains("hunter2") && !agent.log().contains(KEY));
    });
}
