//! The controller manager, kubectl and Prometheus, against a real API server that refuses expired tokens.

use std::fs::{self, File};
use std::process::Command;

use hostkeel_tests::agent::{Agent, binary};
use hostkeel_tests::entra::{self, CLIENT, Entra, ISSUER, SECRET, TENANT};
use hostkeel_tests::kubeadm::{Cluster, GATEWAY, Node, Options, Program, kubectl_path};
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::{sandbox, wait};
use serde_json::{Value, json};

/// client-go reads `tokenFile` every 50 s, and a published token has at least half its life left.
const LIFETIME: i64 = 120;

/// An API server for which the simulator's application is an administrator.
fn trust(cluster: &mut Cluster, entra: &Entra) {
    let issuer = json!({
        "url": ISSUER, "audiences": ["https://storage.azure.com"], "certificateAuthority": entra.ca,
        "discoveryURL": format!("{}/{TENANT}/v2.0/.well-known/openid-configuration", entra.server.url),
    });
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration",
        "jwt": [{"issuer": issuer, "claimMappings": {"username": {"claim": "sub", "prefix": ""}}}],
    });
    let node = &mut cluster.nodes[0];
    fs::write(node.file("authentication.json"), config.to_string()).unwrap();
    node.start_with(
        Program::ApiServer,
        &[],
        &["--authentication-config=/etc/kubernetes/authentication.json"],
    );
    node.await_ready(Program::ApiServer);
    cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        "app",
        "--clusterrole=cluster-admin",
        "--user",
        CLIENT,
    ]);
}

fn kubeconfig(agent: &Agent, node: &Node, name: &str, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": node.url(), "certificate-authority": node.file("pki/ca.crt")}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    });
    format!("--kubeconfig={}", agent.write(name, config.to_string()).display())
}

fn spawn(agent: &Agent, log: &str, command: &mut Command) -> Background {
    let log = File::create(agent.path(log)).unwrap();
    Background::spawn(command.current_dir(agent.path("")).stdout(log.try_clone().unwrap()).stderr(log))
}

fn controller_manager(agent: &Agent, node: &Node, controller: &str, user: Value) -> Background {
    let mut command = Command::new("kube-controller-manager");
    command.args([
        &kubeconfig(agent, node, controller, user),
        "--secure-port=0",
        "--controllers",
        controller,
    ]);
    command.args(["--leader-elect-resource-name", controller, "--leader-elect-retry-period=5s"]);
    command.args(["--leader-elect-lease-duration=90s", "--leader-elect-renew-deadline=60s"]);
    spawn(agent, &format!("{controller}.log"), &mut command)
}

fn prometheus(agent: &Agent, node: &Node, fixed: &str) -> Background {
    let job = |name: &str, authorization: Value| {
        json!({
            "job_name": name, "scheme": "https", "metrics_path": "/metrics/slis", "authorization": authorization,
            "tls_config": {"ca_file": node.file("pki/ca.crt")},
            "static_configs": [{"targets": [format!("{}:6443", node.address)]}],
        })
    };
    let jobs = [
        job("file", json!({"credentials_file": agent.token_file("t", "token")})),
        job("fixed", json!({"credentials": fixed})),
    ];
    agent.write(
        "prometheus.yml",
        json!({"global": {"scrape_interval": "10s"}, "scrape_configs": jobs}).to_string(),
    );
    let flags =
        ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:9090"];
    spawn(agent, "prometheus.log", Command::new("prometheus").args(flags))
}

fn get(url: &str) -> Value {
    serde_json::from_str(&Output::of(Command::new("curl").args(["-s", url])).stdout).unwrap_or_default()
}

/// Waits for a scrape of `job` that began after now, and gives its error.
fn next_scrape_error(job: &str) -> String {
    let since = jiff::Timestamp::now();
    wait::for_value(|| {
        let targets = get("http://127.0.0.1:9090/api/v1/targets")["data"]["activeTargets"].take();
        let is_newer =
            |target: &&Value| target["lastScrape"].as_str().and_then(|at| at.parse().ok()) > Some(since);
        let mut newer = targets.as_array().into_iter().flatten().filter(is_newer);
        let target = newer.find(|target| target["scrapePool"] == job).ok_or("Prometheus does not scrape")?;
        Ok::<_, &str>(target["lastError"].as_str().unwrap().to_owned())
    })
}

#[test]
fn readers_of_the_published_token_work_across_three_lifetimes_and_those_with_a_fixed_one_stop() {
    sandbox::isolated(|| {
        let mut cluster = Cluster::start(Options { programs: &[Program::Etcd], ..Options::default() });
        let entra = Entra::start_on(GATEWAY, LIFETIME);
        trust(&mut cluster, &entra);
        let (node, mut agent) = (&cluster.nodes[0], crate::entra::agent(&entra, crate::entra::FROM_FILE));
        crate::entra::write_secret(&agent, SECRET);
        let kubectl = |agent: &Agent, version: &str| {
            let exec = json!({
                "apiVersion": format!("client.authentication.k8s.io/{version}"), "interactiveMode": "Never",
                "command": binary(), "args": ["--config", agent.path("hostkeel.toml"), "token", "t", "--format", "exec-credential"],
            });
            let mut kubectl = Command::new(kubectl_path());
            kubectl
                .arg(kubeconfig(agent, node, version, json!({"exec": exec})))
                .env("HOME", agent.path("home"));
            kubectl
        };
        agent.start();
        for version in ["v1", "v1beta1"] {
            wait::until("kubectl logs in", || {
                Output::of(kubectl(&agent, version).args(["auth", "whoami"])).stdout.contains(CLIENT)
            });
        }

        agent.cli(&["refresh", "t"]).success();
        let (fixed, start) = (agent.token("t"), entra::now());
        let mut rereading = controller_manager(
            &agent,
            node,
            "deployment",
            json!({"tokenFile": agent.token_file("t", "token")}),
        );
        let mut stuck = controller_manager(&agent, node, "serviceaccount", json!({"token": fixed}));
        let _proxy = spawn(&agent, "proxy.log", kubectl(&agent, "v1").arg("proxy"));
        let _prometheus = prometheus(&agent, node, &fixed);
        let exists = |what: &[&str]| !cluster.kubectl(&[&["get", "-oname"], what].concat()).is_empty();
        wait::until("the fixed token works at first", || exists(&["serviceaccounts"]));
        assert_eq!(next_scrape_error("fixed"), "");

        for round in 0..=6 {
            wait::until("half a lifetime passes", || entra::now() > start + round * LIFETIME / 2);
            let name = format!("round-{round}");
            cluster.kubectl(&["create", "deployment", &name, "--image=none"]);
            wait::until("the controller acts", || exists(&["replicasets", "-l", &format!("app={name}")]));
            let through_kubectl =
                get(&format!("http://127.0.0.1:8001/apis/apps/v1/namespaces/default/deployments/{name}"));
            assert_eq!(through_kubectl["kind"], "Deployment", "{through_kubectl}");
            assert_eq!(next_scrape_error("file"), "");
        }
        let log = |name: &str| fs::read_to_string(agent.path(name)).unwrap();
        assert!(
            rereading.0.try_wait().unwrap().is_none() && !log("deployment.log").contains("Unauthorized"),
            "{}",
            log("deployment.log")
        );
        assert!(stuck.0.try_wait().unwrap().is_some() && log("serviceaccount.log").contains("Unauthorized"));
        assert!(next_scrape_error("fixed").contains("401"));
    });
}
