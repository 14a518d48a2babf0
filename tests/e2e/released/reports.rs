//! Journal fields and message ids, metrics, the identity endpoint and the hooks' variables.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::{sandbox, wait};
use serde_json::{Value, json};

use super::{assert_has_fields, read};
use crate::cloud_routes::arm::Arm;

const ABSENT_FILE: &str = "[file.ca]\nsource = 'absent'\ntargets = 'copy'\n";

/// Reads one entry in journald's native protocol.
fn receive(journal: &UnixDatagram) -> BTreeMap<String, String> {
    let (mut buffer, mut fields) = ([0; 16384], BTreeMap::new());
    let length = journal.recv(&mut buffer).unwrap();
    let mut rest = &buffer[..length];
    while let Some(end) = rest.iter().position(|byte| b"=\n".contains(byte)) {
        let tail = &rest[end + 1..];
        let (start, length) = match rest[end] {
            b'=' => (0, tail.iter().position(|&byte| byte == b'\n').unwrap()),
            _ => (8, usize::from_le_bytes(tail[..8].try_into().unwrap())),
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        fields.insert(text(&rest[..end]), text(&tail[start..start + length]));
        rest = &tail[start + length + 1..];
    }
    fields
}

#[test]
fn a_journal_entry_has_the_same_fields() {
    sandbox::isolated(|| {
        shell("mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/journal");
        let journal = UnixDatagram::bind("/run/systemd/journal/socket").unwrap();
        journal.set_read_timeout(Some(wait::PATIENCE)).unwrap();
        let mut agent = Agent::new(ABSENT_FILE);
        agent.set_env("INVOCATION_ID", "1");
        agent.spawn();
        let ids = read("message-ids");
        for (state, reason, priority) in [("fail", "SourceMissing", "3"), ("ok", "Ok", "6")] {
            let is_it = |entry: &BTreeMap<_, String>| entry.get("SUBJECT").is_some_and(|it| it == "file:ca");
            let entry = json!(std::iter::repeat_with(|| receive(&journal)).find(is_it).unwrap());
            let id = ids.lines().find_map(|line| line.strip_suffix(&format!(" {reason}"))).unwrap();
            let released = json!({
                "STATE": state, "REASON": reason, "PRIORITY": priority,
                "MESSAGE_ID": id, "SYSLOG_IDENTIFIER": "hostkeel",
            });
            assert_has_fields(&entry, &released);
            assert!(entry["HINT"].is_string() && entry["MESSAGE"].is_string(), "{entry}");
            agent.write("absent", "text");
        }
    });
}

#[test]
fn every_reason_keeps_its_name_and_its_message_id() {
    let catalog = fs::read_to_string(repository("systemd/hostkeel.catalog")).unwrap();
    for line in read("message-ids").lines() {
        let (id, reason) = line.split_once(' ').unwrap();
        let entry = catalog.split("\n-- ").find(|entry| entry.starts_with(id));
        assert!(entry.is_some_and(|entry| entry.contains(reason)), "{line}");
    }
}

#[test]
fn every_metric_keeps_its_name_type_and_labels() {
    sandbox::isolated(|| {
        let (arm, mut agent) = (Arm::cluster(), Agent::new(""));
        let store = agent.write("store/backup", "content").with_file_name("");
        agent.write("ca.crt", Certificate::authority("ca", 400).pem);
        agent.configure(&format!(
            "{}[metrics]\nlisten = '127.0.0.1:9169'\ntextfile = 'hostkeel.prom'\n\
             [backup.b]\nurl = 'file://{}'\n[file.f]\nsource = 'ca.crt'\ntargets = 'copy'\n\
             [mount.m]\npath = '/run'\n[consumer.c]\ntoken = 'arm'\nprocess = ['sleep', '9999']\n",
            arm.config(),
            store.display()
        ));
        shell("mount -t tmpfs tmpfs /run");
        agent.start();
        agent.token("arm");
        let _program = Background::spawn(Command::new("sleep").arg("9999"));
        let released = [
            r#"condition{subject="token:arm",state="ok",reason="Ok"}"#,
            r#"token_expiry_timestamp_seconds{subject="token:arm"}"#,
            r#"consumer_token_expiry_timestamp_seconds{subject="consumer:c"}"#,
            r#"backup_timestamp_seconds{subject="backup:b"}"#,
            r#"backup_age_seconds{subject="backup:b"}"#,
            r#"certificate_expiry_timestamp_seconds{subject="file:f"}"#,
            r#"mount_free_ratio{subject="mount:m"}"#,
            r#"stale_routes{subject="cloud_routes:pods"}"#,
            r#"build_info{version=""#,
            "heartbeat_timestamp_seconds",
        ];
        let textfile = format!("cat {:?}", agent.path("hostkeel.prom"));
        for source in ["curl -sf http://127.0.0.1:9169/metrics", &textfile] {
            for series in released {
                let kind = format!("# TYPE hostkeel_{} gauge\n", series.split('{').next().unwrap());
                wait::until(series, || {
                    let text = shell(&format!("{source} || true"));
                    text.contains(&format!("\nhostkeel_{series}")) && text.contains(&kind)
                });
            }
        }
    });
}

#[test]
fn the_identity_endpoint_answers_both_protocols_on_its_default_port() {
    sandbox::isolated(|| {
        let imds = Imds::caching(3600);
        let mut agent = Agent::new(&(imds.section("t") + "[identity_endpoint]\nsecret_file = 'secret'"));
        agent.write("secret", "s3\n");
        agent.start();
        let (token, resource) = (agent.token("t"), "https://storage.azure.com");
        for (header, version) in [("X-IDENTITY-HEADER", "2019-08-01"), ("secret", "2017-09-01")] {
            let url = format!("http://127.0.0.1:8169/token?api-version={version}&resource={resource}");
            let curl = format!("curl -sf -H '{header}: s3' '{url}' || true");
            let reply: Value = wait::for_value(|| serde_json::from_str(&shell(&curl)));
            let released = json!({"access_token": token, "resource": resource, "token_type": "Bearer"});
            assert_has_fields(&reply, &released);
            for field in ["expires_on", "expires_in"] {
                reply[field].as_str().unwrap().parse::<u64>().unwrap();
            }
        }
    });
}

#[test]
fn on_condition_gets_the_same_variables() {
    sandbox::isolated(|| {
        shell("mount -t tmpfs tmpfs /run");
        let agent =
            Agent::running(&format!("on_condition = ['sh', '-c', 'env >>/run/heard']\n{ABSENT_FILE}"));
        let fault = agent.await_reason("file:ca", "SourceMissing");
        for (name, value) in [
            ("SUBJECT", "file:ca"),
            ("STATE", "fail"),
            ("REASON", "SourceMissing"),
            ("MESSAGE", &fault.message),
            ("HINT", &fault.hint),
        ] {
            let line = format!("HOSTKEEL_{name}={value}\n");
            wait::until(&line, || fs::read_to_string("/run/heard").unwrap_or_default().contains(&line));
        }
    });
}
