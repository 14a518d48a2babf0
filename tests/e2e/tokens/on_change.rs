//! `on_change` runs at least once, and in order.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

/// Logs its start and its end. It waits while `hold` exists, and fails while `fail` does.
const HOOK: &str = r#"cd "$(dirname "$0")"
token=$(cat "$HOSTKEEL_TOKEN_FILE")
echo "start $token" >>calls
while [ -e hold ]; do sleep 0.05; done
[ ! -e fail ] && echo "end $token" >>calls
"#;

fn start(imds: &Imds, flag: &str) -> (Agent, String) {
    let mut agent = Agent::new("");
    let config = format!("{}on_change = ['sh', {:?}]", imds.section("t"), agent.write("hook", HOOK));
    agent.configure(&format!("hook_timeout = '5m'\n{config}"));
    agent.write(flag, "");
    agent.start();
    wait::until("the hook starts", || !calls(&agent).is_empty());
    (agent, config)
}

fn calls(agent: &Agent) -> Vec<String> {
    fs::read_to_string(agent.path("calls")).unwrap_or_default().lines().map(String::from).collect()
}

#[track_caller]
fn await_end(agent: &Agent, token: &str) {
    wait::until("the hook ends", || calls(agent).last() == Some(&format!("end {token}")));
}

#[test]
fn a_hook_that_failed_runs_again_by_itself() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let (agent, _) = start(&imds, "fail");
        agent.await_reason("token:t", "HookFailed");
        fs::remove_file(agent.path("fail")).unwrap();
        await_end(&agent, &agent.token("t"));
        agent.await_reason("token:t", "Ok");
    });
}

#[test]
fn a_hook_that_a_stop_cut_short_runs_after_the_start() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let (mut agent, _) = start(&imds, "hold");
        agent.stop();
        fs::remove_file(agent.path("hold")).unwrap();
        agent.start();
        await_end(&agent, &agent.token("t"));
    });
}

#[test]
fn a_reload_starts_no_second_hook_beside_the_first() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let (agent, config) = start(&imds, "hold");
        let first = agent.token("t");
        agent.reload(&format!("hook_timeout = '6m'\n{config}"));
        agent.cli(&["refresh", "t"]).success();
        let second = agent.next_token("t", &first);
        // A whole round with the issuer gives a second hook the time to start.
        imds.change(|behaviour| behaviour.renew_before = 0);
        agent.cli(&["refresh", "t"]).success();
        fs::remove_file(agent.path("hold")).unwrap();
        await_end(&agent, &second);
        let expected = [("start", &first), ("end", &first), ("start", &second), ("end", &second)];
        assert_eq!(calls(&agent), expected.map(|(step, token)| format!("{step} {token}")));
    });
}
