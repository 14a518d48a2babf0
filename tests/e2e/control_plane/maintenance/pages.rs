//! What is paged during and after maintenance, with default settings and real Alertmanager.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::Program::{ApiServer, Etcd};
use hostkeel_tests::kubeadm::{Cluster, GATEWAY, Options};
use hostkeel_tests::process::Background;
use hostkeel_tests::{sandbox, wait};
use serde_json::Value;

use crate::control_plane::{API, ETCD};
use crate::services::prometheus::Alertmanager;

/// Longer than it takes to see that a program gives no answer, and to page for that.
const LONG_ENOUGH_TO_PAGE: Duration = Duration::from_secs(50);

struct OnCall {
    agents: Vec<Agent>,
    cluster: Cluster,
    alertmanager: Alertmanager,
    /// Lets the nodes reach Alertmanager.
    _relay: Background,
    /// The pages of earlier steps.
    pages_read: usize,
}

impl OnCall {
    fn start() -> Self {
        let cluster = Cluster::start(Options { nodes: 3, ..Options::default() });
        let alertmanager = Alertmanager::start();
        let relay =
            Background::spawn(Command::new("socat").args(["TCP-LISTEN:9094,fork", "TCP:127.0.0.1:9093"]));
        let notify = format!("\n[notify.duty]\nurl = 'http://{GATEWAY}:9094'\nformat = 'alertmanager'\n");
        let agents = cluster.nodes.iter().map(|node| {
            // These two are not started, and would rightly page.
            node.shell("rm /etc/kubernetes/manifests/kube-{scheduler,controller-manager}.yaml");
            let mut agent = node.agent(&(node.agent("").cli(&["init"]).success() + &notify));
            agent.start();
            agent
        });
        Self { agents: agents.collect(), cluster, alertmanager, _relay: relay, pages_read: 0 }
    }

    fn await_healthy(&self) {
        for agent in &self.agents {
            agent.cli(&["wait", "--strict", "--timeout=2m", ETCD, API]).success();
        }
    }

    /// This step's alerts with that status, each as "HOST SUBJECT REASON KEY".
    fn pages(&self, status: &str) -> Vec<String> {
        let describe = |page: &Value| {
            let labels = ["host", "subject", "reason", "key"].map(|label| page["labels"][label].as_str());
            Vec::from_iter(labels.into_iter().flatten()).join(" ")
        };
        let pages = self.alertmanager.pages().split_off(self.pages_read);
        let mut found = Vec::from_iter(pages.iter().filter(|page| page["status"] == status).map(describe));
        found.sort();
        found
    }

    #[track_caller]
    fn await_pages(&self, status: &str, expected: &[&str]) {
        let pages = wait::for_value(|| match self.pages(status) {
            pages if pages.len() >= expected.len() => Ok(pages),
            pages => Err(format!("{status}: {pages:?} of {expected:?}")),
        });
        assert_eq!(pages, expected);
    }

    /// Waits for the recoveries. Nothing else may have fired meanwhile.
    #[track_caller]
    fn end_step(&mut self, expected: &[&str]) {
        self.await_healthy();
        self.await_pages("resolved", expected);
        assert_eq!(self.pages("firing"), expected);
        let pages = self.alertmanager.pages();
        pages[self.pages_read..]
            .iter()
            .for_each(|page| println!("{} {}", page["status"], page["annotations"]));
        self.pages_read = pages.len();
    }
}

#[test]
fn a_rolling_reboot_pages_nobody_while_a_lost_node_and_a_full_disk_page_once() {
    // Soon after a boot, pages would wait longer.
    sandbox::isolated_at_uptime(86_400, || {
        let mut on_call = OnCall::start();
        on_call.await_healthy();
        a_rolling_reboot_and_a_renewal(&mut on_call);
        a_node_that_does_not_come_back(&mut on_call);
        a_full_disk(&mut on_call);
    });
}

fn a_rolling_reboot_and_a_renewal(on_call: &mut OnCall) {
    for (node, agent) in on_call.cluster.nodes.iter_mut().zip(&mut on_call.agents) {
        agent.cli(&["maintenance", "begin", "--timeout=2m"]).success();
        node.shell("kubeadm certs renew all --config /etc/kubernetes/kubeadm.yaml");
        [ApiServer, Etcd].into_iter().for_each(|program| node.stop(program));
        agent.stop();
        std::fs::remove_dir_all(agent.path("run")).unwrap();
        agent.start();
        agent.await_reason(ETCD, "Unhealthy");
        if node.name == "cp1" {
            sleep(LONG_ENOUGH_TO_PAGE);
        }
        [Etcd, ApiServer].into_iter().for_each(|program| node.start(program));
        agent.cli(&["wait", "--timeout=2m", ETCD, API]).success();
        agent.cli(&["maintenance", "end"]).success();
    }
    on_call.end_step(&[]);
}

fn a_node_that_does_not_come_back(on_call: &mut OnCall) {
    let expected = ["cp1 etcd:main MemberDown cp3", "cp2 etcd:main MemberDown cp3"];
    on_call.agents[2].cli(&["maintenance", "begin", "--timeout=2m", "--for=40s"]).success();
    on_call.agents[2].stop();
    [ApiServer, Etcd].into_iter().for_each(|program| on_call.cluster.nodes[2].stop(program));
    on_call.agents[0].await_message(ETCD, "MemberDown", "it has the turn");
    on_call.await_pages("firing", &expected);
    assert!(on_call.agents[0].condition(ETCD).unwrap().message.contains("has not come back"));
    [Etcd, ApiServer].into_iter().for_each(|program| on_call.cluster.nodes[2].start(program));
    on_call.cluster.nodes[2].await_ready(ApiServer);
    on_call.agents[2].start();
    on_call.end_step(&expected);
}

fn a_full_disk(on_call: &mut OnCall) {
    let node = &mut on_call.cluster.nodes[1];
    // etcd ends when a write fails, which may take until its log needs a new file.
    node.shell(
        "mount -t tmpfs -o size=1m tmpfs /var/lib/etcd; head -c 2M /dev/zero >/var/lib/etcd/filler || true",
    );
    node.stop(Etcd);
    on_call.agents[1].await_reason(API, "BadStatus");
    sleep(LONG_ENOUGH_TO_PAGE);
    let pages = on_call.pages("firing");
    assert!(pages.len() == 1 && pages[0].starts_with("cp2 mount:etcd Full"), "{pages:?}");
}
