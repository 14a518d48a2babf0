//! `report = true`

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::Cluster;
use hostkeel_tests::wait;
use serde_json::{Value, json};

use super::{add_node, await_words, kubectl, set_status};

const KUBERNETES: &str = "[kubernetes]\nkubeconfig = '/etc/kubernetes/controller-manager.conf'\n";
const REPORT: &str = "report = true\nreport_kubeconfig = '/etc/kubernetes/kubelet.conf'\n";
const SECTIONS: &str = "[file.ca]\nsource = 'source'\ntargets = 'copy'\n[object.gone]\nkind = 'Secret'\nname = 'gone'\nevery = '1s'\n";

pub fn condition(cluster: &Cluster, node: &str, kind: &str) -> Value {
    let node: Value = serde_json::from_str(&kubectl(cluster, &format!("get node {node} -o json"))).unwrap();
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

#[track_caller]
pub fn await_status(cluster: &Cluster, node: &str, status: Value) -> Value {
    wait::for_value(|| match condition(cluster, node, "HostkeelProblem") {
        found if found["status"] == status => Ok(found),
        other => Err(format!("{node} has {other}")),
    })
}

pub fn only_its_own_failures_mark_a_node(cluster: &Cluster) {
    let start = |(index, node): (usize, &hostkeel_tests::kubeadm::Node)| {
        add_node(cluster, &node.name, &format!("100.96.{index}.0/24"), &node.address);
        set_status(
            cluster,
            &format!("node/{}", node.name),
            json!({"conditions": [{"type": "Ready", "status": "True"}]}),
        );
        let mut agent = node.agent(&format!("{KUBERNETES}{REPORT}{SECTIONS}"));
        agent.write("source", "text");
        agent.start();
        agent
    };
    let mut agents: Vec<Agent> = cluster.nodes.iter().enumerate().map(start).collect();
    let events = || {
        kubectl(
            cluster,
            "get events --field-selector source=hostkeel --no-headers -o custom-columns=:involvedObject.name,:type,:reason",
        )
    };
    let await_event = |words: &str| {
        wait::until(words, || events().lines().any(|line| line.split_whitespace().eq(words.split(' '))))
    };
    for node in ["cp1", "cp2", "cp3"] {
        await_event(&format!("{node} Warning ObjectMissing"));
        await_status(cluster, node, json!("False"));
    }

    std::fs::remove_file(agents[1].path("source")).unwrap();
    let raised = await_status(cluster, "cp2", json!("True"));
    assert!(
        raised["reason"] == "SourceMissing" && raised["message"].as_str().unwrap().starts_with("file:ca: "),
        "{raised}"
    );
    await_event("cp2 Warning SourceMissing");
    assert!(kubectl(cluster, "describe node cp2").contains("file:ca (fail)"));
    assert_eq!(condition(cluster, "cp2", "Ready")["status"], "True");
    assert_eq!(condition(cluster, "cp1", "HostkeelProblem")["status"], "False");
    assert_eq!(events().lines().count(), 4, "{}", events());

    agents[1].stop();
    agents[1].start();
    let later = wait::for_value(|| match condition(cluster, "cp2", "HostkeelProblem") {
        found if found["lastHeartbeatTime"] == raised["lastHeartbeatTime"] => Err("no heartbeat comes"),
        found => Ok(found),
    });
    assert_eq!(
        (&later["status"], &later["lastTransitionTime"]),
        (&raised["status"], &raised["lastTransitionTime"])
    );
    agents[1].write("source", "text");
    await_status(cluster, "cp2", json!("False"));
    await_event("cp2 Normal Ok");

    agents[0].reload(KUBERNETES);
    await_status(cluster, "cp1", Value::Null);
    assert_eq!(condition(cluster, "cp1", "Ready")["status"], "True");
    agents[0].reload(&format!("{KUBERNETES}report = true"));
    await_words(&agents[0], "agent:self", "ReportFailed", "controller-manager.conf is not allowed to");
}
