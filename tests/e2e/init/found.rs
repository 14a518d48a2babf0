//! The agent with no config, on the files that the real kubeadm writes.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::kubeadm::{Cluster, Node, Options};
use hostkeel_tests::{sandbox, wait};

const ON: &str = "watch_host = true\n";
const BY_RELEASED_INIT: &str = include_str!("../released/configs/init-kubeadm.toml");

/// Nothing runs on it.
fn idle_cluster() -> Cluster {
    let cluster = Cluster::start(Options { programs: &[], ..Options::default() });
    cluster.nodes[0].shell("mkdir -p /var/lib/etcd /var/lib/moved");
    cluster
}

fn move_data(node: &Node) {
    node.shell("sed -i 's|path: /var/lib/etcd|path: /var/lib/moved|' /etc/kubernetes/manifests/etcd.yaml");
}

fn subjects(agent: &Agent) -> Vec<String> {
    let status = agent.cli(&["status", "--json"]).json();
    let conditions = status["conditions"].as_array().unwrap().iter();
    let mut subjects = Vec::from_iter(conditions.map(|one| one["subject"].as_str().unwrap().to_owned()));
    subjects.retain(|subject| !subject.starts_with("mount:/"));
    subjects.sort();
    subjects
}

#[test]
fn the_node_is_followed_with_no_reload_and_nothing_found_is_lost_by_a_restart() {
    sandbox::isolated(|| {
        let cluster = idle_cluster();
        let node = &cluster.nodes[0];
        node.shell("mv /etc/kubernetes/{manifests,later}; mv /etc/kubernetes/{pki,pki-later}");
        let mut agent = node.agent(&format!("{ON}[etcd.main]\nevery = '7s'\n"));
        agent.start();
        agent.await_message("agent:self", "ConfigDrift", "etcd.main");

        node.shell("mv /etc/kubernetes/{pki-later,pki}; mv /etc/kubernetes/{later,manifests}");
        agent.await_message("mount:etcd", "Ok", "/var/lib/etcd");
        agent.await_reason("cert:control-plane", "Ok");
        agent.await_reason("agent:self", "Ok");
        move_data(node);
        agent.await_message("mount:etcd", "Ok", "/var/lib/moved");
        let before = subjects(&agent);
        assert!(
            ["etcd:main", "reach:apiserver", "host:memory"]
                .iter()
                .all(|one| before.contains(&one.to_string()))
        );

        // As a reboot would, this takes runtime_dir away.
        agent.stop();
        fs::remove_dir_all(agent.path("run")).unwrap();
        node.shell("cd /etc/kubernetes/manifests; rm etcd.yaml; echo 'spec: [' >kube-apiserver.yaml");
        agent.start();
        assert_eq!(subjects(&agent), before);
        assert!(agent.check("mount:etcd").message.contains("/var/lib/moved"));

        agent.reload(&format!("{ON}[mount.etcd]\nenabled = false\n"));
        wait::until("the section is gone", || agent.condition("mount:etcd").is_none());
    });
}

#[test]
fn a_config_that_lists_everything_gives_no_subject_twice_and_warns_once_it_is_stale() {
    sandbox::isolated(|| {
        let cluster = idle_cluster();
        let node = &cluster.nodes[0];
        let mut agent = node.agent(ON);
        agent.start();
        let found = subjects(&agent);
        agent.reload(&format!("{ON}{BY_RELEASED_INIT}"));
        assert_eq!(subjects(&agent), found);
        agent.await_reason("agent:self", "Ok");

        move_data(node);
        let drift = agent.await_reason("agent:self", "ConfigDrift").message;
        assert!(drift.contains("/var/lib/etcd") && drift.contains("/var/lib/moved"), "{drift}");
        assert!(agent.cli(&["validate"]).stderr.contains("/var/lib/moved"));
    });
}

#[test]
fn config_shows_each_values_origin_and_init_writes_only_the_login() {
    sandbox::isolated(|| {
        let cluster = idle_cluster();
        let node = &cluster.nodes[0];
        let login = "[Global]\nauth-url=https://127.0.0.1:1/v3\napplication-credential-id=a\n\
                     application-credential-secret=hunter2\n";
        fs::write(node.file("cloud.conf"), login).unwrap();
        let agent = node.agent(&format!(
            "{ON}on_condition = ['/bin/true', 'hunter2']\n[etcd.main]\nevery = '7s'\n\
             [notify.chat]\nurl = 'http://127.0.0.1:1/hunter2'\n"
        ));
        agent.write("conf.d/own.toml", "[backup.own]\nurl = 'file:///backups'\netcd = 'main'\n");
        let first = agent.cli(&["init", "--write"]).success();
        println!("{first}");
        assert_eq!(Vec::from_iter(first.lines().filter(|line| line.starts_with('['))), ["[token.openstack]"]);
        agent.cli(&["init", "--write"]).success();
        assert_eq!(fs::read_to_string(agent.path("conf.d/00-init.toml")).unwrap(), first);

        let shown = agent.cli(&["config"]).success();
        println!("{shown}");
        let written = format!("every = \"7s\"  # {}:6\n", agent.path("hostkeel.toml").display());
        for words in
            [&written, "url = \"https://127.0.0.1:2379\"  # found\n", "manifests/etcd.yaml", "00-init.toml:"]
        {
            assert!(shown.contains(words), "{words}");
        }
        assert!(!shown.contains("hunter2"));
    });
}

#[test]
fn a_running_node_is_quiet_and_encryption_that_is_turned_on_later_is_checked() {
    sandbox::isolated(|| {
        let keys = |name: &str| {
            format!(
                "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources: [{{resources: \
                 [secrets], providers: [{{aescbc: {{keys: [{{name: {name}, secret: '{}='}}]}}}}]}}]\n",
                "A".repeat(43)
            )
        };
        let cluster = Cluster::start(Options { encryption: Some(&keys("old")), ..Options::default() });
        let node = &cluster.nodes[0];
        cluster.kubectl(&["create", "secret", "generic", "s", "-n", "kube-system", "--from-literal=k=v"]);
        let snapshot = node.file("snapshot.db").display().to_string();
        node.etcdctl(&["snapshot", "save", &snapshot]).success();
        let mut agent = node.agent(ON);
        agent.start();
        // The controller manager and the scheduler are not started here, and a busy machine has a slow disk.
        let subjects = ["agent:self", "cert:control-plane", "mount:etcd", "reach:apiserver", "reach:cluster"];
        agent.cli(&[&["wait", "--strict", "--timeout=2m"][..], &subjects].concat()).success();
        agent.cli(&["wait", "--timeout=2m", "etcd:main", "program:etcd", "program:kube-apiserver"]).success();
        println!("{}", agent.cli(&["status"]).stdout);

        // It was written before encryption was turned on.
        agent.reload(&format!("{ON}{BY_RELEASED_INIT}"));
        let verify = || agent.cli(&["backup", "verify", "--file", &snapshot, "--etcd", "main"]);
        verify().success();
        fs::write(node.file("encryption.yaml"), keys("new")).unwrap();
        let output = verify();
        assert!(output.code == 1 && output.stdout.contains("UnknownEncryptionKey"), "{output:?}");
        agent.await_reason("etcd:main", "UnknownEncryptionKey");
    });
}

#[test]
fn a_manifest_folder_that_hangs_holds_up_no_token_and_is_reported() {
    sandbox::isolated(|| {
        let imds = Imds::caching(3600);
        let mut agent = Agent::new(&format!("{ON}{}", imds.section("t")));
        let hang = "strace -f --seccomp-bpf -o /dev/null -P /etc/kubernetes/manifests -e trace=openat \
                    -e inject=openat:delay_enter=600s";
        agent.launch_with(hang.split_whitespace().map(String::from).collect());
        agent.start();
        agent.token("t");
        agent.await_message("agent:self", "CheckFailed", "do not answer");
        agent.cli(&["token", "t"]).success();
    });
}
