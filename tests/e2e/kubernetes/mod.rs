//! `[kubernetes]` and the sections that need it, on a real control plane. Size and broken listings are scripted.

mod attachments;
mod objects;
mod one_node;
mod repair;
mod report;
mod routes;
pub mod scripted;
mod three_nodes;

use hostkeel_tests::agent::{Agent, Condition};
use hostkeel_tests::kubeadm::Cluster;
use hostkeel_tests::wait;
use serde_json::{Value, json};

/// Runs kubectl with these words, none of which holds a space.
#[track_caller]
pub fn kubectl(cluster: &Cluster, words: &str) -> String {
    cluster.kubectl(&Vec::from_iter(words.split_whitespace()))
}

/// `object` is a kind and a name, as in `node/a`.
#[track_caller]
fn set_status(cluster: &Cluster, object: &str, status: Value) {
    let patch = json!({"status": status}).to_string();
    cluster.kubectl(&["patch", object, "--subresource=status", "--type=merge", "-p", &patch]);
}

#[track_caller]
pub fn add_node(cluster: &Cluster, name: &str, prefix: &str, address: &str) {
    let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"podCIDR": prefix}, "status": status});
    cluster.apply(&node.to_string());
}

/// Waits until the subject has this reason, with these words in its message.
#[track_caller]
fn await_words(agent: &Agent, subject: &str, reason: &str, words: &str) -> Condition {
    wait::for_value(|| match agent.condition(subject) {
        Some(found) if found.reason == reason && found.message.contains(words) => Ok(found),
        other => Err(format!("{subject} should be {reason} with {words:?}, and is {other:?}")),
    })
}
