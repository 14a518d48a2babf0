//! Scripts stand in for `systemctl` and `journalctl`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;

const CRASHING: &str = "LoadState=loaded\nUnitFileState=enabled\nActiveState=activating\nSubState=auto-restart\n\
    NRestarts=4\nInvocationID=ab\nExecMainCode=1\nExecMainStatus=1\n\
    ExecMainStartTimestampMonotonic=1000000\nExecMainExitTimestampMonotonic=2000000\n";

fn script(agent: &Agent, name: &str, body: &str) {
    let path = agent.write(name, format!("#!/bin/bash\ncd \"$(dirname \"$0\")\"\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn agent_beside_systemd(config: &str) -> Agent {
    shell("mount -t tmpfs tmpfs /run; mkdir -p /run/systemd/system");
    let mut agent = Agent::new(config);
    agent.set_env("PATH", &format!("{}:/usr/bin:/bin", agent.path("").display()));
    agent.write("unit", CRASHING);
    script(&agent, "systemctl", "for word; do [[ $word != *.service ]] || { cat unit; echo; }; done");
    let log = "password=hunter2: listen tcp :8404: bind: address already in use";
    script(&agent, "journalctl", &format!("[[ $* != *INVOCATION_ID=ab* ]] || echo '{log}'"));
    agent
}

#[test]
fn a_crash_loop_names_its_cause_and_only_root_sees_the_log_on_request() {
    sandbox::isolated(|| {
        let mut agent = agent_beside_systemd("[program.haproxy]\nunit = 'haproxy'");
        agent.start();
        agent.await_message("program:haproxy", "CrashLooping", "exit code 1 after 1s: its port is in use");
        for text in [agent.cli(&["status", "--json"]).stdout, agent.cli(&["report"]).stdout, agent.log()] {
            assert!(text.contains(":8404") && !text.contains("hunter2"), "{text}");
        }
        for command in ["status", "report"] {
            assert!(agent.cli(&[command, "--logs"]).stdout.contains("password=hunter2"), "{command}");
        }
        agent.write("unit", "LoadState=loaded\nUnitFileState=enabled\nActiveState=active\n");
        agent.await_reason("program:haproxy", "Ok");
    });
}

#[test]
fn a_systemd_that_cannot_be_asked_is_unknown() {
    sandbox::isolated(|| {
        let agent = agent_beside_systemd("[program.haproxy]\nunit = 'haproxy'");
        script(&agent, "systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
        let condition = agent.check("program:haproxy");
        assert!(
            condition.state == "unknown" && condition.message.contains("connect to bus"),
            "{condition:?}"
        );
    });
}
