//! Every feature with the shipped RBAC, and an API server that hangs.

use std::collections::BTreeSet;
use std::fs;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::imds::Imds;
use hostkeel_tests::kubeadm::{Cluster, GATEWAY, Options, Program};
use hostkeel_tests::{sandbox, wait};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{add_node, attachments, await_words, kubectl, report, routes};

const AUDIT_POLICY: &str =
    "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, users: [hostkeel]}]}";

const OBJECTS: &str = "
[object.ca]
kind = 'ConfigMap'
name = 'ca-bundle'
namespace_selector = 'kubernetes.io/metadata.name=default'
from_files = { caCert = '/etc/kubernetes/pki/ca.crt' }
repair = true
every = '500ms'
[object.secrets]
kind = 'Secret'
name = '*-kubeconfig'
every = '500ms'
";

const NODES: &str = "
[attachments.volumes]
grace = '500ms'
every = '300ms'
[route.pods]
within = '100.96.0.0/11'
nodes = true
grace = '500ms'
";

#[test]
fn the_shipped_rights_are_enough_and_no_more_and_a_hung_server_delays_no_token() {
    sandbox::isolated(|| {
        let mut cluster = Cluster::start(Options { programs: &[Program::Etcd], ..Options::default() });
        let node = &mut cluster.nodes[0];
        fs::write(node.file("audit.yaml"), format!("---\n{AUDIT_POLICY}")).unwrap();
        let audit =
            ["--audit-policy-file=/etc/kubernetes/audit.yaml", "--audit-log-path=/etc/kubernetes/audit.log"];
        node.start_with(Program::ApiServer, &[], &audit);
        node.shell("cd /etc/kubernetes; kubeadm kubeconfig user --client-name hostkeel --config kubeadm.yaml >hostkeel.conf");
        node.await_ready(Program::ApiServer);
        let node = &cluster.nodes[0];
        add_node(&cluster, "cp1", "100.96.0.0/24", &node.address);
        add_node(&cluster, "worker", "100.96.1.0/24", GATEWAY);
        kubectl(&cluster, "create secret generic a-kubeconfig");

        let kubernetes = format!(
            "[kubernetes]\nkubeconfig = {:?}\nreport = true\nnode = 'cp1'\n",
            node.file("hostkeel.conf")
        );
        let mut agent = node.agent(&format!("{kubernetes}{OBJECTS}{NODES}"));
        for (subject, right) in [
            ("object:ca", "list namespaces"),
            ("object:secrets", "list secrets"),
            ("attachments:volumes", "list volumeattachments.storage.k8s.io"),
            ("route:pods", "list nodes"),
        ] {
            let found = agent.check(subject);
            assert!(
                found.state == "unknown" && found.message.contains(&format!("not allowed to {right}")),
                "{found:?}"
            );
        }
        let manifests = repository("packaging/kubernetes/rbac").display().to_string();
        let applied: Value =
            serde_json::from_str(&cluster.kubectl(&["apply", "-f", &manifests, "-o", "json"])).unwrap();
        agent.start();
        agent.await_reason("object:secrets", "Ok");
        agent.await_reason("object:ca", "Ok");
        kubectl(&cluster, r#"patch configmap ca-bundle -p {"data":{"caCert":"other"}}"#);
        wait::until("it is corrected", || agent.log().matches("repaired, and read back").count() == 2);
        attachments::each_fault_is_raised_and_cleared(&cluster, &agent);
        routes::a_missing_route_and_a_reused_address_are_raised_and_cleared(&cluster, &agent);
        report::await_status(&cluster, "cp1", json!("False"));
        assert_eq!(
            used_rights(&fs::read_to_string(node.file("audit.log")).unwrap()),
            granted_rights(&applied)
        );
        agent.stop();

        a_hung_server_makes_only_its_subjects_unknown(&cluster, &format!("{kubernetes}{OBJECTS}"));
    });
}

fn a_hung_server_makes_only_its_subjects_unknown(cluster: &Cluster, config: &str) {
    let imds = Imds::fresh(3);
    let agent =
        Agent::running(&format!("{}{config}", imds.section_for("arm", "https://management.azure.com/")));
    agent.await_reason("object:secrets", "Ok");
    cluster.nodes[0].signal(Program::ApiServer, Signal::SIGSTOP);
    let mut tokens = BTreeSet::new();
    wait::until("a call gives up", || {
        tokens.insert(agent.token("arm"));
        agent.condition("object:secrets").is_some_and(|found| found.reason != "Ok")
    });
    assert!(tokens.len() > 2, "only {} tokens came while the call hung", tokens.len());
    await_words(&agent, "object:secrets", "CheckFailed", "did not answer within 10s");
    assert_eq!(agent.condition("agent:self").unwrap().reason, "Ok");
    cluster.nodes[0].signal(Program::ApiServer, Signal::SIGCONT);
    agent.await_reason("object:secrets", "Ok");
    wait::until("the Event of the outage arrives", || {
        kubectl(cluster, "get events").contains("object:secrets (unknown)")
    });
}

fn used_rights(audit_log: &str) -> BTreeSet<String> {
    let entries = audit_log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let allowed = entries.filter(|entry| entry["annotations"]["authorization.k8s.io/decision"] == "allow");
    let right = |entry: Value| {
        let part =
            entry["objectRef"]["subresource"].as_str().map(|part| format!("/{part}")).unwrap_or_default();
        Some(format!("{} {}{part}", entry["verb"].as_str()?, entry["objectRef"]["resource"].as_str()?))
    };
    allowed.filter_map(right).collect()
}

fn granted_rights(applied: &Value) -> BTreeSet<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut rights = BTreeSet::new();
    for rule in list(&applied["items"]).iter().flat_map(|object| list(&object["rules"])) {
        for verb in list(&rule["verbs"]) {
            let right =
                |resource: &Value| format!("{} {}", verb.as_str().unwrap(), resource.as_str().unwrap());
            rights.extend(list(&rule["resources"]).iter().map(right));
        }
    }
    rights
}
