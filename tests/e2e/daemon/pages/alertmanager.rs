//! With real Alertmanager.

use hostkeel_tests::agent::repository;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;
use serde_json::json;

use super::*;
use crate::services::etcd::{self, Etcd};
use crate::services::prometheus::Alertmanager;

const ALERTS: &str = "127.0.0.1:9093/api/v2/alerts";
const SECTION: &str = "[notify.am]\nurl = 'http://127.0.0.1:9093'\nformat = 'alertmanager'\n";

/// Waits until these alerts fire, each given as "CLUSTER SUBJECT".
#[track_caller]
fn await_alerts(expected: &[&str]) {
    let list = format!("curl -sf {ALERTS} | jq -r '.[].labels | \"\\(.cluster) \\(.subject)\"' | sort");
    wait::for_value(|| {
        Some(shell(&list)).filter(|firing| *firing == expected.join("\n")).ok_or_else(|| shell(&list))
    });
}

#[test]
fn an_alert_is_sent_again_to_an_alertmanager_that_has_restarted() {
    isolated(|| {
        let first = Alertmanager::start();
        let mut agent = Agent::running(&format!("{SECTION}{}", missing("a")));
        await_alerts(&["null file:a"]);
        await_delivered(&agent, "notify-am");
        drop(first);
        let _second = Alertmanager::start();
        // A start sends the standing alerts at once, as each minute does.
        agent.stop();
        agent.start();
        await_alerts(&["null file:a"]);
        mend(&agent, "a");
        await_alerts(&[]);
    });
}

#[test]
fn a_page_and_its_recovery_arrive_whatever_this_clock_says() {
    isolated(|| {
        let alertmanager = Alertmanager::start();
        for (round, offset) in ["+60s", "+2h", "-2h"].into_iter().enumerate() {
            let mut agent = Agent::new(&format!("{SECTION}{}", missing("a")));
            agent.launch_with(["faketime", "-m", "-f", offset].map(String::from).into());
            agent.set_env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
            agent.start();
            let await_page = |count: usize, status: &str| {
                let is_last = |pages: &[Value]| pages.len() == count && pages[count - 1]["status"] == status;
                wait::until(&format!("{offset}: {status}"), || is_last(&alertmanager.pages()));
            };
            await_page(2 * round + 1, "firing");
            mend(&agent, "a");
            await_page(2 * round + 2, "resolved");
            agent.stop();
        }
    });
}

#[test]
fn two_clusters_with_one_host_name_are_two_alerts_and_an_alert_keeps_its_labels() {
    isolated(|| {
        let (_alertmanager, etcd, fault) = (Alertmanager::start(), Etcd::start(&[]), missing("a"));
        let namespace = json!({"metadata": {"uid": "0badcafe-1111-2222-3333-444444444444"}}).to_string();
        etcd.ctl(&["put", "/registry/namespaces/kube-system", &namespace]);
        let mut unnamed = Agent::new(&format!("{SECTION}{fault}[etcd.main]\nurl = '{}'", etcd::URL));
        unnamed.write("a", "text");
        unnamed.start();
        wait::until("the cluster is stored", || unnamed.path("state/etcd-main.json").exists());
        fs::remove_file(unnamed.path("a")).unwrap();
        let named = Agent::running(&format!(
            "cluster_name = 'prod-1'\nlabels = {{ team = 'core' }}\n{SECTION}{fault}"
        ));
        await_alerts(&["0badcafe file:a", "prod-1 file:a"]);
        assert_eq!(shell(&format!("curl -sf {ALERTS} | jq -r '.[].labels.team // empty'")), "core");

        named.reload(&format!("cluster_name = 'renamed'\n{SECTION}{fault}"));
        mend(&named, "a");
        await_alerts(&["0badcafe file:a"]);
    });
}

/// `released/stored/queues` is as release 2268bf4 left it: Alertmanager had taken its pages, and the chat and the
/// hook had not.
#[test]
fn queues_from_before_faults_had_keys_open_whole_and_their_alerts_resolve() {
    isolated(|| {
        let (_alertmanager, chat, host) = (Alertmanager::start(), receiver(), shell("uname -n"));
        let labels = json!({
            "alertname": "HostkeelSourceMissing", "host": host, "instance": host, "reason": "SourceMissing",
            "severity": "critical", "state": "fail", "subject": "file:ca",
        });
        let alerts = json!([{"labels": labels, "endsAt": "2100-01-01T00:00:00Z"}]);
        shell(&format!("curl -sf -H 'Content-Type: application/json' -d '{alerts}' {ALERTS}"));
        let mut agent = Agent::new("");
        let (from, to) = (repository("tests/e2e/released/stored/queues/."), agent.path(""));
        shell(&format!("cp -r {from:?} {to:?}; mount -t tmpfs tmpfs /run; touch /run/works"));
        let config = fs::read_to_string(agent.path("hostkeel.toml")).unwrap();
        agent.configure(&format!("cluster_name = 'new'\n{config}"));
        agent.write("past", "text");
        agent.start();

        let heard = || fs::read_to_string("/run/heard").unwrap_or_default();
        for (page, line) in [
            ("file:past SourceMissing", "file:past fail"),
            ("file:past Ok", "file:past ok"),
            ("file:ca SourceMissing", "file:ca fail"),
        ] {
            wait::until(page, || pages(&chat).contains(&page.into()) && heard().contains(line));
        }
        let firing =
            || shell(&format!("curl -sf {ALERTS} | jq -c '.[].labels | select(.subject == \"file:ca\")'"));
        assert_eq!(serde_json::from_str::<Value>(&firing()).unwrap(), labels);
        mend(&agent, "ca");
        wait::until("the alert is resolved", || firing().is_empty() && heard().contains("file:ca ok"));
        assert_eq!(heard().matches("file:ca fail").count(), 1);
    });
}
