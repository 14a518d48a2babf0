//! Restarts that fail, and those that are held back, with no etcd.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::Background;
use hostkeel_tests::{sandbox, wait};

use super::program::{IDLE, Program};
use super::{SUBJECT, await_held_back, await_words, section, write_old};

fn config(imds: &Imds, keys: &str) -> String {
    imds.section("storage") + &section(&["uploader"], keys)
}

fn let_tokens_pass(agent: &Agent) {
    (0..3).fold(agent.token("storage"), |token, _| agent.next_token("storage", &token));
}

#[test]
fn a_process_that_ignores_its_signal_gets_no_second_one_from_any_agent() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(5);
        let mut agent = Agent::running(&config(&imds, "signal = 'USR1'\nrestart_timeout = '3s'"));
        let program =
            Program::start(&["uploader"], "trap 'echo >>$DIR/signals' USR1; while :; do sleep 0.2; done");
        await_words(&agent, "RestartFailed", "has not ended");
        agent.kill();
        agent.start();
        agent.await_reason(SUBJECT, "RestartFailed");
        let_tokens_pass(&agent);
        assert_eq!((program.starts(), program.lines("signals").len()), (1, 1));
        agent.reload(&config(&imds, "signal = 'TERM'"));
        program.await_starts(2);
    });
}

#[test]
fn a_command_restarts_it_and_one_that_does_not_come_back_is_a_failure() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(5);
        let keys = "restart = ['bash', '-c', 'kill $HOSTKEEL_PID']\nrestart_timeout = '3s'";
        let (agent, program) = (Agent::running(&config(&imds, keys)), Program::start(&["uploader"], IDLE));
        program.await_starts(2);
        program.switch("stay-down", true);
        await_words(&agent, "NotRunning", "did not come back");

        agent.reload(&config(&imds, "restart = ['false']"));
        program.switch("stay-down", false);
        await_words(&agent, "RestartFailed", "false failed");
    });
}

#[test]
fn a_pause_holds_a_restart_back_and_check_restarts_nothing() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(12);
        let mut agent = Agent::running(&config(&imds, "signal = 'TERM'"));
        agent.token("storage");
        agent.cli(&["pause"]).success();
        let program = Program::start(&["uploader"], IDLE);
        await_held_back(&agent, "paused");
        assert!(agent.log().contains("RestartBlocked"));

        agent.stop();
        agent.cli(&["resume"]).success();
        wait::until("check sees it", || agent.check(SUBJECT).reason == "TokenExpired");
        assert_eq!(program.starts(), 1);
        agent.start();
        program.await_starts(2);
    });
}

#[test]
fn nothing_is_restarted_while_a_new_process_could_not_log_in() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(5);
        let agent = Agent::running(&config(&imds, ""));
        let program = Program::start(&["uploader"], IDLE);
        agent.await_reason(SUBJECT, "TokenExpired");
        // The agent itself holds a good token for long after IMDS has failed.
        imds.change(|imds| imds.lifetime = 60);
        agent.cli(&["refresh", "storage"]).success();
        imds.set_fault(Some(imds::error(500, "down")));
        agent.reload(&config(&imds, "signal = 'TERM'"));
        await_held_back(&agent, "could not log in");
        assert_eq!(program.starts(), 1);
        imds.set_fault(None);
        program.await_starts(2);
    });
}

#[test]
fn a_queued_command_or_an_unreadable_queue_or_a_damaged_record_holds_a_restart_back() {
    sandbox::isolated(|| {
        let (imds, mut agent) = (Imds::fresh(5), Agent::new(""));
        let backup = format!("[backup.main]\nurl = 'file://{}'\n", agent.path("store").display());
        agent.configure(&(backup + &config(&imds, "signal = 'TERM'\nkops_backup = 'main'")));
        let record = agent.write("state/consumer-main.json", "damaged");
        agent.start();
        let program = Program::start(&["uploader"], IDLE);
        await_held_back(&agent, "whether a restart is under way");
        fs::remove_file(record).unwrap();
        await_held_back(&agent, "cannot be checked");

        let command = "control/2026-03-01T10:00:00Z-000000/_command.json";
        for file in ["control/etcd-cluster-spec", "control/etcd-cluster-created", command] {
            write_old(&agent, &format!("draft/{file}"), "{}");
        }
        fs::rename(agent.path("draft"), agent.path("store")).unwrap();
        await_held_back(&agent, command);
        // As where `url` is one level too high.
        fs::create_dir(agent.path("store/main")).unwrap();
        agent.cli(&["pause"]).success();
        await_held_back(&agent, "paused");
        fs::rename(agent.path("store/control"), agent.path("store/main/control")).unwrap();
        agent.cli(&["resume"]).success();
        await_held_back(&agent, &format!("main/{command}"));
        assert_eq!(program.starts(), 1);
        fs::remove_file(agent.path("store/main").join(command)).unwrap();
        await_held_back(&agent, "etcd-cluster-created is missing");
        fs::rename(agent.path("store/main/control"), agent.path("store/control")).unwrap();
        program.await_starts(2);
    });
}

#[test]
fn neither_a_reload_nor_a_stop_cuts_a_restart_command_off_halfway() {
    sandbox::isolated(|| {
        let (imds, program) = (Imds::fresh(5), Program::start(&["uploader"], IDLE));
        let script =
            "cd $0; touch stay-down; kill $HOSTKEEL_PID; until test -e go; do sleep 0.1; done; rm stay-down";
        let keys = format!("restart = ['sh', '-c', '{script}', {:?}]\n", program.path(""));
        let mut agent = Agent::running(&config(&imds, &keys));
        wait::until("the command has begun", || program.path("stay-down").exists());
        agent.reload(&config(&imds, &(keys + "restart_timeout = '1m'")));
        agent.stop();
        program.switch("go", true);
        program.await_starts(2);
    });
}

#[test]
fn a_store_that_would_wipe_or_change_the_cluster_holds_a_restart_back() {
    sandbox::isolated(|| {
        let (imds, mut agent) = (Imds::fresh(5), Agent::new(""));
        let (spec, created) = ("store/control/etcd-cluster-spec", "store/control/etcd-cluster-created");
        let backup = format!("[backup.main]\nurl = 'file://{}'\n", agent.path("store").display());
        agent.configure(&(backup + &config(&imds, "signal = 'TERM'\nkops_backup = 'main'")));
        fs::create_dir(agent.path("store")).unwrap();
        agent.start();
        let program = Program::start(&["uploader"], IDLE);
        let await_blocked = |cause: &str| {
            wait::until(cause, || {
                assert_eq!(program.starts(), 1);
                agent.condition(SUBJECT).is_some_and(|condition| condition.message.contains(cause))
            });
        };
        await_blocked("could wipe the cluster");
        write_old(&agent, created, "{}");
        await_blocked("etcd-cluster-spec is missing");
        agent.write(spec, "{}");
        await_blocked("is newer than the process");
        write_old(&agent, created, "");
        await_blocked("could wipe the cluster");
        write_old(&agent, spec, "{}");
        write_old(&agent, created, "{}");
        program.await_starts(2);
    });
}

#[test]
fn a_signal_that_a_killed_agent_had_only_recorded_is_sent_by_the_next() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(5);
        let mut agent = Agent::running(&config(&imds, "signal = 'TERM'\nrestart_timeout = '2s'"));
        let status = format!("/proc/{}/status", agent.pid());
        let status_has = |words| fs::read_to_string(&status).unwrap().contains(words);
        // strace skips the call, and kills the agent in its place.
        let mut strace = Command::new("strace");
        strace.args(["-qo/dev/null", "-einject=pidfd_send_signal:error=ESRCH:signal=KILL"]);
        let _strace = Background::spawn(strace.arg(format!("-p{}", agent.pid())));
        wait::until("strace is attached", || !status_has("TracerPid:\t0"));
        let program = Program::start(&["uploader"], IDLE);
        wait::until("the agent is killed", || status_has("zombie"));
        assert_eq!(program.starts(), 1);
        agent.start();
        wait::until("it is restarted", || {
            assert!(program.starts() > 1 || !agent.log().contains("RestartFailed"));
            program.starts() > 1
        });
    });
}

#[test]
fn a_process_that_two_sections_match_gets_one_signal() {
    sandbox::isolated(|| {
        let (imds, keys) = (Imds::fresh(5), "signal = 'USR1'\nrestart_timeout = '1s'");
        let second = section(&["uploader"], keys).replace("main", "second");
        let mut agent = Agent::running(&(config(&imds, keys) + &second));
        let program =
            Program::start(&["uploader"], "trap 'echo >>$DIR/signals' USR1; while :; do sleep 0.2; done");
        for _ in 0..2 {
            wait::until("one section has signalled, and the other waits", || {
                let status = agent.cli(&["status"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
                assert!(status.matches("has not ended").count() < 2, "{status}");
                status.contains("has not ended") && status.contains("the same process")
            });
            agent.kill();
            agent.start();
        }
        assert_eq!(program.lines("signals").len(), 1);
    });
}

#[test]
fn the_startup_grace_does_not_cover_a_program_that_has_run() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = Agent::running(&format!("startup_grace = '15m'\n{}", config(&imds, "")));
        await_words(&agent, "Pending", "no process matches");
        let program = Program::start(&["uploader"], IDLE);
        agent.await_reason(SUBJECT, "Ok");
        drop(program);
        agent.await_reason(SUBJECT, "NotRunning");
        agent.stop();
        agent.start();
        agent.await_reason(SUBJECT, "NotRunning");
    });
}
