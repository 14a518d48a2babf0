//! What an operator is paged for, with default settings: three nodes with real etcd and API servers, and real
//! Alertmanager.

use std::process::Command;
use std::time::Duration;

use hostkeel_tests::kubeadm::Program::{ApiServer, Etcd};
use hostkeel_tests::kubeadm::{Cluster, Options};
use hostkeel_tests::process::Background;
use hostkeel_tests::{sandbox, wait};

use super::{API, ETCD};
use crate::services::prometheus::Alertmanager;

/// The nodes reach the test at their gateway's address.
const NOTIFY: &str = "\n[notify.am]\nurl = 'http://10.77.0.1:9094'\nformat = 'alertmanager'\n";

/// Longer than a fault takes to be seen and paged.
const WAIT: Duration = Duration::from_secs(50);

/// Each page and recovery as "STATUS HOST SUBJECT KEY", sorted.
fn pages(alertmanager: &Alertmanager) -> Vec<String> {
    let line = |page: &serde_json::Value| {
        let labels = &page["labels"];
        let words = [&page["status"], &labels["host"], &labels["subject"], &labels["key"]];
        words.map(|word| word.as_str().unwrap_or("-")).join(" ")
    };
    let mut lines = Vec::from_iter(alertmanager.pages().iter().map(line));
    lines.sort();
    lines
}

#[test]
fn a_dead_member_and_lost_quorum_are_one_page_from_a_node() {
    sandbox::isolated_at_uptime(3600, || {
        let mut cluster = Cluster::start(Options { nodes: 3, ..Options::default() });
        let alertmanager = Alertmanager::start();
        let _relay =
            Background::spawn(Command::new("socat").args(["TCP-LISTEN:9094,fork", "TCP:127.0.0.1:9093"]));
        let _agents = Vec::from_iter(cluster.nodes.iter().map(|node| {
            let mut agent = node.agent(&(node.agent("").cli(&["init"]).success() + NOTIFY));
            agent.start();
            agent.cli(&["wait", "--strict", "--timeout=2m", ETCD, API]).success();
            agent
        }));
        let await_pages = |expected: &[&str]| {
            wait::for_value(|| match pages(&alertmanager) {
                pages if pages == expected => Ok(()),
                pages => Err(format!("{pages:#?}")),
            });
        };

        cluster.nodes[2].stop(Etcd);
        std::thread::sleep(WAIT);
        await_pages(&["firing cp3 program:etcd etcd"]);

        cluster.nodes[1].stop(Etcd);
        wait::until("the first node pages", || {
            pages(&alertmanager).contains(&"firing cp1 etcd:main quorum".into())
        });
        let quorum = alertmanager.pages().into_iter().find(|page| page["labels"]["host"] == "cp1").unwrap();
        assert!(quorum["annotations"]["description"].as_str().unwrap().contains("cp2 and cp3"), "{quorum}");
        assert_eq!(quorum["labels"]["cluster"].as_str().unwrap().len(), 8);
        std::thread::sleep(WAIT);
        let of_first_two = pages(&alertmanager).into_iter().filter(|page| !page.contains("cp3"));
        assert_eq!(
            Vec::from_iter(of_first_two),
            ["firing cp1 etcd:main quorum", "firing cp2 etcd:main quorum"]
        );
    });
}

#[test]
fn an_upgrade_and_a_renewal_page_nobody() {
    sandbox::isolated_at_uptime(3600, || {
        let mut cluster = Cluster::start(Options { nodes: 3, ..Options::default() });
        let alertmanager = Alertmanager::start();
        let _relay =
            Background::spawn(Command::new("socat").args(["TCP-LISTEN:9094,fork", "TCP:127.0.0.1:9093"]));
        let agents = Vec::from_iter(cluster.nodes.iter().map(|node| {
            let mut agent = node.agent(&(node.agent("").cli(&["init"]).success() + NOTIFY));
            agent.start();
            agent
        }));
        let await_health = || {
            for agent in &agents {
                agent.cli(&["wait", "--strict", "--timeout=2m", ETCD, API, "program:etcd"]).success();
            }
        };
        let upgrade =
            "cd /etc/kubernetes/manifests && sed -i 's/^    image: .*/&-new/' etcd.yaml kube-apiserver.yaml";
        let renewal = "kubeadm certs renew all --config /etc/kubernetes/kubeadm.yaml";
        for (node, work) in cluster.nodes.iter_mut().zip([upgrade, renewal]) {
            await_health();
            node.shell(work);
            [ApiServer, Etcd].into_iter().for_each(|program| node.stop(program));
            // With no such work, this is long enough for a page.
            std::thread::sleep(WAIT);
            for program in [Etcd, ApiServer] {
                node.start(program);
                node.await_ready(program);
            }
        }
        await_health();
        assert!(agents[..2].iter().all(|agent| agent.log().contains("program:etcd fail NotRunning")));
        assert_eq!(pages(&alertmanager), [""; 0]);
    });
}

#[test]
fn a_node_that_is_removed_from_etcd_leaves_no_alert_standing() {
    sandbox::isolated_at_uptime(3600, || {
        let cluster = Cluster::start(Options { nodes: 3, programs: &[Etcd], ..Options::default() });
        let alertmanager = Alertmanager::start();
        let _relay =
            Background::spawn(Command::new("socat").args(["TCP-LISTEN:9094,fork", "TCP:127.0.0.1:9093"]));
        let node = &cluster.nodes[2];
        let mut agent = node.agent(&format!(
            "paging.no_answer_wait = '1s'\n{}{NOTIFY}",
            node.agent("").cli(&["init"]).success()
        ));
        agent.start();
        agent.await_reason(ETCD, "Ok");
        // The node runs no API server.
        wait::until("it pages", || !pages(&alertmanager).is_empty());

        let status = node.etcdctl(&["endpoint", "status", "-w", "json"]).json();
        let id = format!("{:x}", status[0]["Status"]["header"]["member_id"].as_u64().unwrap());
        wait::until("the member is removed", || {
            cluster.nodes[0].etcdctl(&["member", "remove", &id]).code == 0
        });
        agent.await_message(ETCD, "Unhealthy", "has been removed");
        agent.stop();
        wait::for_value(|| match pages(&alertmanager) {
            pages if 2 * pages.iter().filter(|page| page.starts_with("resolved")).count() == pages.len() => {
                Ok(())
            }
            pages => Err(format!("{pages:#?}")),
        });
    });
}
