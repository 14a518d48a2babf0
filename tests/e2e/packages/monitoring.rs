//! The alert rules, and the examples for Kubernetes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::Output;
use hostkeel_tests::{sandbox, wait};
use serde_json::Value;

use super::{read, strings, yaml};

#[test]
fn the_alert_rules_fire_when_they_should() {
    let cases = repository("tests/e2e/packages/alerts.test.yml");
    Output::of(Command::new("promtool").args(["test", "rules"]).arg(cases)).success();
}

#[test]
fn the_alert_rules_use_metrics_that_the_agent_writes() {
    sandbox::isolated(|| {
        let agent = Agent::running("[metrics]\ntextfile = 'hostkeel.prom'");
        let rules = read("packaging/monitoring/alerts.yml");
        let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        let names: Vec<_> = words.filter(|word| word.starts_with("hostkeel_")).collect();
        assert!(!names.is_empty());
        for name in names {
            wait::until(name, || {
                let metrics = fs::read_to_string(agent.path("hostkeel.prom")).unwrap_or_default();
                metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name))
            });
        }
    });
}

#[test]
fn the_plugin_rule_exits_as_node_problem_detector_expects() {
    sandbox::isolated(|| {
        let config: Value =
            serde_json::from_str(&read("packaging/monitoring/node-problem-detector.json")).unwrap();
        let rule = &config["rules"][0];
        assert_eq!(rule["condition"], config["conditions"][0]["type"]);
        let arguments = strings(&rule["args"]);

        let imds = Imds::fresh(3600);
        imds.set_fault(Some(imds::error(400, "Identity not found")));
        let mut agent = Agent::new(&imds.section("storage"));
        assert_eq!(agent.cli(&arguments).code, 3, "with no agent, the condition is unknown");

        agent.start();
        wait::until("the rule reports a problem", || agent.cli(&arguments).code == 1);
        let limit = config["pluginConfig"]["max_output_length"].as_u64().unwrap() as usize;
        let message: String = agent.cli(&arguments).stdout.chars().take(limit).collect();
        assert!(message.contains("token:storage") && message.contains("Identity not found"), "{message}");

        imds.set_fault(None);
        wait::until("the rule clears", || agent.cli(&arguments).code == 0);
    });
}

#[test]
fn the_example_pods_user_can_read_the_token_through_its_group() {
    sandbox::isolated(|| {
        let pod = &yaml("packaging/kubernetes/pod.yaml")["spec"];
        assert_eq!(pod["volumes"][0]["hostPath"]["path"], "/run/hostkeel/tokens/storage");
        let context = &pod["securityContext"];
        let group = &context["supplementalGroups"][0];
        let imds = Imds::fresh(3600);
        let agent = Agent::running(&format!("{}group = '{group}'", imds.section("storage")));
        let token = agent.token("storage");
        fs::set_permissions(agent.path(""), Permissions::from_mode(0o755)).unwrap();

        let read_as = |groups: &str| {
            let mut command = Command::new("setpriv");
            command.arg(format!("--reuid={}", context["runAsUser"]));
            command.arg(format!("--regid={}", context["runAsGroup"]));
            Output::of(command.args([groups, "cat"]).arg(agent.token_file("storage", "token")))
        };
        assert_eq!(read_as(&format!("--groups={group}")).success(), token);
        assert!(read_as("--clear-groups").stderr.contains("Permission denied"));
    });
}
