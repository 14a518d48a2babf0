//! Commands, flags, exit codes and JSON fields.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;
use jiff::Timestamp;
use serde_json::json;

use super::assert_has_fields;
use crate::cloud_routes::arm::{Arm, instance};
use crate::services::etcd::{Etcd, URL};

#[track_caller]
fn assert_exits(agent: &Agent, rows: &[(&str, i32)]) {
    for (command, code) in rows {
        let output = agent.cli(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(output.code, *code, "hostkeel {command}: {output:?}");
    }
}

/// `token:t` is ok, `file:absent` fails, and `cloud_routes:unknown` cannot be checked.
fn config(imds: &Imds) -> String {
    imds.section("t")
        + "[file.absent]\nsource = 'absent'\ntargets = 'copy'\n\
           [token.dead]\nissuer = 'keystone'\ncredentials = 'absent'\n\
           [cloud_routes.unknown]\ntoken = 'dead'\nwithin = '10.0.0.0/8'\nrouter = 'r'\n"
}

#[test]
fn each_command_takes_its_flags_and_exits_as_it_did() {
    sandbox::isolated(|| {
        let (imds, _etcd) = (Imds::fresh(3600), Etcd::start(&[]));
        let mut agent = Agent::new(&format!("{}[etcd.main]\nurl = '{URL}'", config(&imds)));
        assert_exits(
            &agent,
            &[
                ("--help", 0),
                ("--version", 0),
                ("-V", 0),
                ("help status", 0),
                ("completions bash", 0),
                ("validate", 0),
                ("no-such-command", 2),
                ("status", 3),
                ("refresh t", 3),
                ("wait --timeout 10ms", 1),
                ("token t", 1),
                ("exec t -- true", 1),
                ("check token:t etcd", 0),
                ("check", 1),
                ("check cloud_routes", 3),
                ("check token:other", 2),
            ],
        );
        agent.start();
        for (subject, reason) in
            [("token:t", "Ok"), ("file:absent", "SourceMissing"), ("cloud_routes:unknown", "CheckFailed")]
        {
            agent.await_reason(subject, reason);
        }
        assert_exits(
            &agent,
            &[
                ("status", 1),
                ("status --json token:t agent", 0),
                ("status cloud_routes:", 3),
                ("status mount", 2),
                ("wait token:t etcd:main", 0),
                ("wait --timeout=10ms file", 1),
                ("token t --format json", 0),
                ("token t --format=ENV", 0),
                ("token t --format clouds.yaml", 2),
                ("token other", 2),
                ("exec t -- printenv AZURE_ACCESS_TOKEN", 0),
                ("exec t -- timeout 0.01 sleep 9", 124),
                ("exec t -- /absent", 127),
                ("exec t -- /dev/null", 126),
                ("refresh t", 0),
                ("refresh dead", 1),
                ("accept etcd:main", 0),
                ("accept etcd:other", 2),
                ("routes list unknown", 3),
                ("routes list other", 2),
                ("pause 1h30m", 0),
                ("pause", 0),
                ("status agent:self", 0),
                ("resume", 0),
            ],
        );
        agent.configure("unknown = 1");
        assert_exits(&agent, &[("validate", 2), ("check", 2), ("status token:t", 0), ("token t", 0)]);
    });
}

#[test]
fn status_and_check_print_the_same_json_fields_worst_first() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(3600);
        let agent = Agent::running(&config(&imds));
        agent.await_reason("token:t", "Ok");
        agent.await_reason("file:absent", "SourceMissing");
        for command in ["status", "check"] {
            assert_eq!(agent.cli(&[command, "--json", "token:t"]).json()["healthy"], true);
            let report = agent.cli(&[command, "--json", "token:t", "file"]).json();
            assert_eq!(report["healthy"], false);
            let released = [
                json!({"subject": "file:absent", "state": "fail", "reason": "SourceMissing"}),
                json!({"subject": "token:t", "state": "ok", "reason": "Ok", "hint": ""}),
            ];
            for (index, fields) in released.iter().enumerate() {
                let condition = &report["conditions"][index];
                assert_has_fields(condition, fields);
                assert!(condition["message"].is_string() && condition["hint"].is_string(), "{condition}");
                condition["since"].as_str().unwrap().parse::<Timestamp>().unwrap();
            }
        }
    });
}

#[test]
fn routes_are_listed_and_pruned_with_the_same_flags_and_fields() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        let agent = Agent::new(&(arm.config() + "grace = '0s'"));
        arm.world().holders.remove(&instance(0));
        let listing = agent.cli(&["routes", "list", "--json", "pods"]).json();
        let rows = listing["routes"].as_array().unwrap();
        for (route, verdict) in
            [("100.96.0.0/24 via 10.0.0.10 (node0)", "stale"), ("100.96.1.0/24 via 10.0.0.11 (node1)", "ok")]
        {
            let row = rows.iter().find(|row| row["route"] == route).expect(route);
            assert_has_fields(row, &json!({"subject": "cloud_routes:pods", "verdict": verdict}));
            assert!(row["evidence"].is_string());
        }
        assert_exits(&agent, &[("routes list", 0), ("routes prune pods", 0)]);
        assert_eq!(arm.world().routes.len(), 4);
        assert_exits(&agent, &[("routes prune pods --apply --force", 0), ("routes prune other", 2)]);
        assert_eq!(arm.world().routes.len(), 3);
    });
}

#[test]
fn init_prints_a_config_or_writes_it_to_the_same_drop_in() {
    sandbox::isolated(|| {
        let agent = Agent::new("");
        let root = agent.path("root").display().to_string();
        shell(&format!("mkdir {root:?}"));
        let printed = agent.cli(&["init", "--root", &root]).success();
        agent.cli(&["init", "--write", "--root", &root]).success();
        assert_eq!(std::fs::read_to_string(agent.path("conf.d/00-init.toml")).unwrap(), printed);
    });
}
