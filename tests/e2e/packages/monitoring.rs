//! The alert rules, and the examples for Kubernetes.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::{sandbox, wait};
use serde_json::Value;

use super::{read, strings, yaml};
use crate::services::etcd::{Etcd, URL};
use crate::services::prometheus::Prometheus;

#[test]
fn the_alert_rules_fire_when_they_should() {
    let cases = repository("tests/e2e/packages/alerts.test.yml");
    Output::of(Command::new("promtool").args(["test", "rules"]).arg(cases)).success();
}

#[test]
fn real_prometheus_has_data_for_each_query_of_the_dashboard_and_each_metric_of_the_rules() {
    sandbox::isolated(|| {
        let (etcd, imds) = (Etcd::start(&[]), Imds::fresh(3600));
        let backups = tempfile::tempdir().unwrap();
        std::fs::write(backups.path().join("etcd.db"), b"\x85\x01 some encrypted backup").unwrap();
        let mut agent = Agent::new(&format!(
            "[metrics]\nlisten = '127.0.0.1:9169'\n[etcd.main]\nurl = '{URL}'\nevery = '200ms'\n\
             [cert.main]\npaths = ['a.crt']\n[mount.data]\npath = '/dev/shm'\ndedicated = false\n\
             [reach.closed]\nurl = 'tcp://127.0.0.1:1'\n[consumer.shell]\ntoken = 'storage'\nprocess = ['sleep', '601']\n\
             [backup.main]\nurl = 'file://{}/'\n{}",
            backups.path().display(),
            imds.section("storage")
        ));
        agent.write("a.crt", Certificate::authority("a", 99).pem);
        agent.start();
        agent.token("storage");
        let _consumer = Background::spawn(Command::new("sleep").arg("601"));
        let prometheus = Prometheus::start(&["127.0.0.1:9169".into()]);
        let has_data = |query: &str| {
            wait::until(query, || {
                etcd.ctl(&["put", "key", "value"]);
                !prometheus.query(query).is_empty()
            });
        };
        has_data("hostkeel_condition{subject='cert:main', state='ok'}");
        agent.write("a.crt", Certificate::authority("a", 9).pem);
        agent.cli(&["silence", "reach:closed", "1h"]).success();

        let text = read("packaging/monitoring/grafana-dashboard.json");
        let dashboard: Value = serde_json::from_str(&text).unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            for target in panel["targets"].as_array().unwrap() {
                has_data(
                    &target["expr"].as_str().unwrap().replace("$cluster", ".*").replace("$instance", "127.+"),
                );
            }
        }
        let text = text + &read("packaging/monitoring/alerts.yml");
        let words = text.split(|c: char| !c.is_ascii_lowercase() && !"_:".contains(c));
        BTreeSet::from_iter(words.filter(|word| word.starts_with("hostkeel_")))
            .into_iter()
            .for_each(has_data);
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
        assert!(agent.cli(&arguments).stdout.starts_with("token:storage Rejected"));

        // Without this setting, the detector keeps the first fault's text.
        assert_eq!(config["pluginConfig"]["enable_message_change_based_condition_update"], true);
        let of_the_cluster = imds.section("storage") + "\n[reach.closed]\nurl = 'tcp://127.0.0.1:1'\n";
        agent.reload(&format!("{of_the_cluster}[file.ca]\nsource = 'absent'\ntargets = 'copy'"));
        agent.await_reason("file:ca", "SourceMissing");
        agent.await_reason("reach:closed", "Refused");
        let line = agent.cli(&arguments).stdout;
        assert!(line.contains("token:storage Rejected") && line.contains("file:ca SourceMissing"), "{line}");
        assert!(line.lines().count() == 1 && line.len() < limit, "{line}");

        agent.reload(&of_the_cluster);
        imds.set_fault(None);
        wait::until("the rule clears", || agent.cli(&arguments).code == 0);
        assert_eq!(agent.cli(&["status"]).code, 1, "the cluster's fault stands, and does not mark the Node");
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
