//! `[cert.*]`, with certificates made on the spot. `control_plane` has kubeadm's own.

mod files;
mod programs;

use std::time::Duration;

use hostkeel_tests::agent::Agent;
use serde_json::Value;

const SUBJECT: &str = "cert:main";
const HOUR: Duration = Duration::from_secs(3600);
const YEAR: Duration = Duration::from_secs(365 * 86400);

/// `every` is an hour, so only events and the certificates' own dates bring a check.
fn section(paths: &[&str]) -> String {
    format!("[cert.main]\npaths = {paths:?}\n")
}

/// The keys of all of a subject's faults, worst first.
pub fn fault_keys(agent: &Agent, subject: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&agent.cli(&["status", "--json", subject]).stdout).unwrap();
    let worst = &report["conditions"][0];
    let all = [worst].into_iter().chain(worst["others"].as_array().unwrap());
    all.filter_map(|fault| Some(fault["key"].as_str()?.into())).collect()
}
