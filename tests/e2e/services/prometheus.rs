//! Real Prometheus, with the shipped rules, and real Alertmanager. Use them inside `sandbox::isolated`.

use std::fs;
use std::process::{Command, Stdio};

use hostkeel_tests::agent::repository;
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

const PROMETHEUS: &str = "127.0.0.1:9090";
const ALERTMANAGER: &str = "127.0.0.1:9093";

/// Runs a server in a directory of its own, and waits until it is ready.
fn serve(program: &str, address: &str, config: Value, flags: &[&str]) -> (Background, TempDir) {
    let (dir, mut command) = (tempfile::tempdir_in("/dev/shm").unwrap(), Command::new(program));
    fs::write(dir.path().join("config.yml"), config.to_string()).unwrap();
    command.args(["--config.file=config.yml", "--web.listen-address", address]).args(flags);
    let server = Background::spawn(command.current_dir(&dir).stderr(Stdio::null()));
    let ready = format!("http://{address}/-/ready");
    wait::until(&ready, || Output::of(Command::new("curl").args(["-sf", &ready])).code == 0);
    (server, dir)
}

pub struct Prometheus {
    _server: (Background, TempDir),
}

impl Prometheus {
    pub fn start(targets: &[String]) -> Self {
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [repository("packaging/monitoring/alerts.yml")],
            "scrape_configs": [{"job_name": "hostkeel", "static_configs": [{"targets": targets}]}],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
        });
        Self { _server: serve("prometheus", PROMETHEUS, config, &["--storage.tsdb.path=data"]) }
    }

    /// The query must be valid.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let (url, query) = (format!("http://{PROMETHEUS}/api/v1/query"), format!("query={query}"));
        let reply = Output::of(Command::new("curl").args(["-sS", &url, "--data-urlencode", &query])).json();
        reply["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {reply}")).clone()
    }
}

/// It groups nothing, so each alert is a page of its own.
pub struct Alertmanager {
    _server: (Background, TempDir),
    pager: Server,
}

impl Alertmanager {
    pub fn start() -> Self {
        let pager = Server::start(|_| Response::new(200, ""));
        let config = json!({
            "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "1s", "group_interval": "1s"},
            "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}],
        });
        let flags = ["--storage.path=data", "--cluster.listen-address="];
        Self { _server: serve("prometheus-alertmanager", ALERTMANAGER, config, &flags), pager }
    }

    /// Every alert that the pager has been sent, in order.
    pub fn pages(&self) -> Vec<Value> {
        let requests = self.pager.requests();
        requests.iter().flat_map(|request| request.json()["alerts"].as_array().unwrap().clone()).collect()
    }
}
