//! `on_change`, `on_condition` and `pause`.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

use super::pages::await_delivered;

/// A hook that appends a line to `calls`, beside the config.
fn with_recorder(config: &str, line: &str) -> Agent {
    let agent = Agent::new(config);
    let script = agent.write(
        "hook",
        format!("#!/bin/sh\nprintf '%s\\n' \"{line}\" >> {}\n", agent.path("calls").display()),
    );
    shell(&format!("chmod +x {}", script.display()));
    agent
}

#[track_caller]
fn await_calls(agent: &Agent, expected: &[&str]) {
    wait::for_value(|| match fs::read_to_string(agent.path("calls")).unwrap_or_default() {
        calls if calls.lines().eq(expected.iter().copied()) => Ok(()),
        calls => Err(calls),
    });
}

#[test]
fn on_change_runs_for_each_new_token_and_for_nothing_else() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let mut agent = with_recorder(
            &(imds.section("t") + "on_change = ['./hook', '$(id); *']"),
            "$1 $OS_PASSWORD$AWS_SECRET_ACCESS_KEY$AZURE_CLIENT_SECRET$(cat $HOSTKEEL_TOKEN_FILE)",
        );
        for credential in ["OS_PASSWORD", "AWS_SECRET_ACCESS_KEY", "AZURE_CLIENT_SECRET"] {
            agent.set_env(credential, "withheld");
        }
        agent.start();
        let first = agent.token("t");
        await_calls(&agent, &[&format!("$(id); * {first}")]);

        agent.cli(&["refresh", "t"]).success();
        fs::remove_file(agent.token_file("t", "token")).unwrap();
        agent.token("t");
        agent.stop();
        agent.start();
        agent.cli(&["check"]).success();

        imds.change(|behaviour| behaviour.renew_before = i64::MAX);
        agent.cli(&["refresh", "t"]).success();
        await_calls(&agent, &[&format!("$(id); * {first}"), &format!("$(id); * {}", agent.token("t"))]);
    });
}

#[test]
fn an_on_change_that_failed_or_was_held_back_is_not_forgotten() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent =
            with_recorder(&(imds.section("t") + "on_change = ['false']"), "$(cat $HOSTKEEL_TOKEN_FILE)");
        agent.start();
        agent.await_reason("token:t", "HookFailed");
        let first = agent.token("t");
        agent.reload(&(imds.section("t") + "on_change = ['./hook']"));
        await_calls(&agent, &[&first]);

        agent.cli(&["pause"]).success();
        agent.cli(&["refresh", "t"]).success();
        agent.stop();
        agent.start();
        agent.cli(&["resume"]).success();
        await_calls(&agent, &[&first, &agent.next_token("t", &first)]);
    });
}

#[test]
fn a_hook_that_overruns_is_ended_with_all_that_it_started() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let hook = "on_change = ['sh', '-c', 'setsid sleep 9999 & env -i sleep 9999 & sleep 9999']";
        let agent = Agent::running(&format!("hook_timeout = '8s'\n{}{hook}", imds.section("t")));
        let sleepers = || shell("pgrep -cxf 'sleep 9999' || true");
        wait::until("the hook runs", || sleepers() == "3");
        assert!(agent.await_reason("token:t", "HookFailed").message.contains("timed out after 8s"));
        wait::until("its processes end", || sleepers() == "0");
    });
}

#[test]
fn on_condition_hears_each_change_and_a_pause_holds_it_back_across_a_restart() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = with_recorder(
            &format!("on_condition = ['./hook']\n{}", imds.section("t")),
            "$HOSTKEEL_SUBJECT $HOSTKEEL_STATE $HOSTKEEL_REASON ${HOSTKEEL_MESSAGE%% *}",
        );
        let set_failing = |agent: &Agent, failing: bool| {
            imds.set_fault(failing.then(|| imds::error(500, "down")));
            assert_eq!(agent.cli(&["refresh", "t"]).code, i32::from(failing));
        };
        let (failing, ok) = ("token:t warn RefreshFailing IMDS", "token:t ok Ok expires");
        agent.start();
        agent.cli(&["wait"]).success();
        set_failing(&agent, true);
        set_failing(&agent, true);
        set_failing(&agent, false);
        await_calls(&agent, &[failing, ok]);

        agent.cli(&["pause"]).success();
        agent.stop();
        agent.start();
        assert_eq!(agent.await_reason("agent:self", "Paused").state, "warn");
        for fails in [true, false, true] {
            set_failing(&agent, fails);
        }
        await_calls(&agent, &[failing, ok]);
        agent.cli(&["resume"]).success();
        await_calls(&agent, &[failing, ok, failing]);

        await_delivered(&agent, "on-condition");
        agent.stop();
        imds.set_fault(None);
        agent.start();
        await_calls(&agent, &[failing, ok, failing, ok]);
    });
}

#[test]
fn a_timed_pause_ends_by_itself_and_a_failing_on_condition_is_reported() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        imds.set_fault(Some(imds::error(500, "down")));
        let mut agent = Agent::new(&format!("on_condition = ['/no/such/hook']\n{}", imds.section("t")));
        agent.cli(&["pause", "3s"]).success();
        agent.start();
        assert!(
            agent.await_reason("agent:self", "HookFailed").message.contains("cannot start /no/such/hook")
        );
    });
}

#[test]
fn an_on_condition_that_a_reload_adds_hears_of_standing_faults_and_is_not_cut_short_by_the_next() {
    isolated(|| {
        let fault = "[reach.r]\nurl = 'tcp://127.0.0.1:1'\n";
        let mut agent = with_recorder(fault, "$HOSTKEEL_SUBJECT $HOSTKEEL_REASON");
        agent.start();
        agent.await_reason("reach:r", "Refused");
        let script = "cd $0; touch begun; until test -e go; do sleep 0.1; done; ./hook";
        let hook = format!("on_condition = ['sh', '-c', '{script}', {:?}]\n", agent.path(""));
        agent.reload(&format!("hook_timeout = '2m'\n{hook}{fault}"));
        wait::until("the hook has begun", || agent.path("begun").exists());
        agent.reload(&format!("hook_timeout = '3m'\n{hook}{fault}"));
        agent.write("go", "");
        await_calls(&agent, &["reach:r Refused"]);
    });
}

#[test]
fn a_pause_that_the_agent_cannot_see_is_a_failure() {
    isolated(|| {
        let agent = Agent::running("");
        agent.reload("state_dir = 'elsewhere'");
        assert!(agent.await_reason("agent:self", "ReloadRefused").hint.contains("restart"));
        let pause = agent.cli(&["pause"]);
        assert!(pause.code == 1 && pause.stderr.contains("restart it"), "{pause:?}");
    });
}

#[test]
fn an_on_condition_that_fails_or_is_cut_short_runs_again_and_in_order() {
    isolated(|| {
        let mut agent = with_recorder("", "$HOSTKEEL_SUBJECT $HOSTKEEL_REASON");
        let script = "cd $0; echo >>tries; test -e hang && sleep 9999; test -e works && ./hook";
        let hook =
            format!("on_condition = ['sh', '-c', '{script}', {:?}]\nhook_timeout = '5m'\n", agent.path(""));
        agent.configure(&format!("{hook}[file.f]\nsource = 'source'\ntargets = 'run/copy'"));
        agent.start();
        agent.await_reason("agent:self", "HookFailed");
        agent.write("source", "there");
        agent.await_reason("file:f", "Ok");

        agent.write("hang", "");
        wait::until("the hook hangs", || shell("pgrep -cxf 'sleep 9999' || true") == "1");
        agent.stop();
        fs::rename(agent.path("hang"), agent.path("works")).unwrap();
        agent.start();
        await_calls(&agent, &["file:f SourceMissing", "file:f Ok"]);
        agent.await_reason("agent:self", "Ok");
    });
}
