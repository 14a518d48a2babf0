//! `[notify]`, `[heartbeat]` and `silence`.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::wait;
use serde_json::Value;

const RECEIVER: &str = "127.0.0.1:9000";
const PAGER: &str = "[notify.pager]\nurl = 'http://127.0.0.1:9000/hooks/MARKER'\n";
const PORT: &str = "[reach.port]\nurl = 'tcp://127.0.0.1:9001'\nevery = '100ms'\n";

/// Waits until the agent has noted that its last page was taken. A stop before that repeats the page.
pub fn await_delivered(agent: &Agent, queue: &str) {
    wait::until("the queue is empty", || {
        let read = |dir| fs::read_to_string(agent.path(&format!("{dir}/{queue}.json")));
        read("run/private").or_else(|_| read("state")).is_ok_and(|queue| queue.contains(r#""pages":[]"#))
    });
}

fn receiver() -> Server {
    Server::start_on(RECEIVER, None, |_| Response::new(200, "ok"))
}

#[track_caller]
fn await_pages(server: &Server, expected: &[&str]) {
    let line =
        |page: Value| format!("{} {}", page["subject"].as_str().unwrap(), page["reason"].as_str().unwrap());
    wait::for_value(|| {
        let pages: Vec<_> = server.requests().iter().map(|request| line(request.json())).collect();
        if pages == expected { Ok(()) } else { Err(format!("{pages:?}")) }
    });
}

/// Opens the port of `[reach.port]` until the agent has seen it.
fn open_port(agent: &Agent) -> Server {
    let server = Server::start_on("127.0.0.1:9001", None, |_| Response::Close);
    agent.await_reason("reach:port", "Ok");
    server
}

#[test]
fn pages_raised_while_the_receiver_is_down_arrive_in_order_after_a_reboot() {
    isolated(|| {
        let mut agent = Agent::running(&format!("{PAGER}{PORT}"));
        agent.await_reason("reach:port", "Refused");
        let port = open_port(&agent);
        wait::until("both pages wait", || {
            agent.condition("notify:pager").unwrap().message.contains("pages that wait: 2")
        });
        agent.stop();
        fs::remove_dir_all(agent.path("run")).unwrap();

        let server = receiver();
        agent.start();
        await_pages(&server, &["reach:port Refused", "reach:port Ok"]);
        agent.await_reason("notify:pager", "Ok");
        let (request, host) = (&server.requests()[0], shell("uname -n"));
        assert_eq!((request.method.as_str(), request.url.path()), ("POST", "/hooks/MARKER"));
        assert_eq!(
            (&request.json()["host"], &request.json()["state"]),
            (&host.clone().into(), &"fail".into())
        );
        assert!(
            request.json()["text"]
                .as_str()
                .unwrap()
                .starts_with(&format!("{host}: reach:port fail Refused: "))
        );

        // A fault that stands is paged once, whatever the agent does, and a removed subject is resolved.
        drop(port);
        await_pages(&server, &["reach:port Refused", "reach:port Ok", "reach:port Refused"]);
        await_delivered(&agent, "notify-pager");
        agent.stop();
        agent.start();
        agent.await_reason("reach:port", "Refused");
        agent.stop();
        agent.configure(PAGER);
        agent.start();
        await_pages(&server, &["reach:port Refused", "reach:port Ok"].repeat(2));
        let stored = shell(&format!("cat {:?}/*", agent.path("state")));
        assert!(!(agent.log() + &stored + &agent.cli(&["status", "--json"]).stdout).contains("MARKER"));
    });
}

#[test]
fn outside_text_is_no_mention_or_link_and_the_url_may_come_from_a_file() {
    isolated(|| {
        let (server, source) = (receiver(), "<!channel> @all [x](y) &");
        let mut agent = Agent::new(&format!(
            "[notify.pager]\nurl_file = 'url'\n[file.f]\nsource = '{source}'\ntargets = 'run/f'"
        ));
        agent.write("url", "MARKER\n");
        let refusal = agent.cli(&["validate"]);
        assert!(
            refusal.code == 2
                && refusal.stderr.contains("is not a URL")
                && !refusal.stderr.contains("MARKER")
        );
        agent.write("url", format!("\u{feff}http://user:secret@{RECEIVER}/ \r\n"));
        agent.start();
        await_pages(&server, &["file:f SourceMissing"]);
        let request = &server.requests()[0];
        assert_eq!(request.header("authorization"), Some("Basic dXNlcjpzZWNyZXQ="));
        assert!(request.json()["message"].as_str().unwrap().contains(source));
        assert!(
            request.json()["text"]
                .as_str()
                .unwrap()
                .contains("&lt;!channel&gt; @\u{200b}all [x]\u{200b}(y) &amp;")
        );
    });
}

#[test]
fn a_silence_holds_back_one_subject_and_shows_in_status() {
    isolated(|| {
        let server = receiver();
        let mut agent = Agent::new(&format!("{PAGER}{PORT}"));
        assert_eq!(agent.cli(&["silence", "reach:typo", "1h"]).code, 2);
        agent.cli(&["silence", "reach:port", "1h"]).success();
        agent.start();
        agent.await_reason("reach:port", "Refused");
        agent.reload(&format!("{PAGER}{PORT}[reach.other]\nurl = 'tcp://127.0.0.1:1'"));
        await_pages(&server, &["reach:other Refused"]);
        let status = agent.cli(&["status", "reach:port"]);
        assert!(status.code == 1 && status.stdout.contains("silenced until"), "{status:?}");

        agent.cli(&["silence", "reach:port", "1s"]).success();
        await_pages(&server, &["reach:other Refused", "reach:port Refused"]);
        assert!(!agent.cli(&["status"]).stdout.contains("silenced"));
    });
}

#[test]
fn real_alertmanager_gets_an_alert_even_after_its_own_restart_and_then_its_end() {
    isolated(|| {
        let mut agent =
            Agent::new(&format!("[notify.am]\nurl = 'http://{RECEIVER}'\nformat = 'alertmanager'\n{PORT}"));
        let config = agent.write("am.yml", "route: {receiver: none}\nreceivers: [{name: none}]");
        let storage = agent.path("am");
        let start = || {
            let mut command = Command::new("prometheus-alertmanager");
            command.arg("--config.file").arg(&config).arg("--storage.path").arg(&storage);
            let server = Background::spawn(command.args([
                "--web.listen-address",
                RECEIVER,
                "--cluster.listen-address=",
            ]));
            wait::until("Alertmanager listens", || std::net::TcpStream::connect(RECEIVER).is_ok());
            server
        };
        let await_alerts = |expected: &str| {
            let names = format!(
                "curl -sf {RECEIVER}/api/v2/alerts | jq -r '.[].labels | .alertname + \" \" + .subject' || true"
            );
            wait::until(expected, || shell(&names) == expected);
        };
        let first = start();
        agent.start();
        await_alerts("HostkeelRefused reach:port");
        drop(first);
        let _second = start();
        // A start sends the standing alerts at once, as each minute does.
        agent.stop();
        agent.start();
        await_alerts("HostkeelRefused reach:port");
        let _port = open_port(&agent);
        await_alerts("");
    });
}

#[test]
fn the_heartbeat_goes_on_and_its_failure_is_reported_without_its_url() {
    isolated(|| {
        let agent =
            Agent::running(&format!("[heartbeat]\nurl = 'http://{RECEIVER}/MARKER'\nevery = '100ms'"));
        assert!(agent.await_reason("agent:self", "NotifyFailed").message.contains("heartbeat"));
        let server = receiver();
        agent.cli(&["pause"]).success();
        wait::until("it pings", || {
            server.requests().iter().filter(|ping| ping.url.path() == "/MARKER").count() > 3
        });
        agent.cli(&["resume"]).success();
        agent.await_reason("agent:self", "Ok");
        assert!(!agent.log().contains("MARKER"));
        agent.configure("[heartbeat]\nevery = '1m'");
        assert!(agent.cli(&["validate"]).stderr.contains("`heartbeat.url`: is missing"));
    });
}
