//! `[heartbeat]`

use hostkeel_tests::sandbox::isolated;

use super::*;

fn heartbeat(switch: &Server) -> String {
    format!("[heartbeat]\nurl = '{}/MARKER'\nevery = '100ms'\n", switch.url)
}

fn await_pings(switch: &Server) {
    let before = switch.requests().len();
    wait::until("it pings", || switch.requests().len() > before + 3);
}

#[test]
fn a_ping_that_fails_or_is_ignored_is_reported_without_its_url() {
    isolated(|| {
        for (status, body, words) in [(500, "MARKER", "answers 500"), (200, "OK (not found)", "not found")] {
            let switch = Server::start(move |_| Response::new(status, body));
            let agent = Agent::running(&heartbeat(&switch));
            agent.await_message("agent:self", "NotifyFailed", words);
            assert!(!agent.log().contains("MARKER"));
        }
        let validated = Agent::new("[heartbeat]\nevery = '1m'").cli(&["validate"]);
        assert!(validated.stderr.contains("`heartbeat.url`: is missing"));
    });
}

#[test]
fn the_heartbeat_stops_only_while_every_receiver_refuses_a_failure_and_there_is_no_pause() {
    isolated(|| {
        let (switch, other) =
            (Server::start(|_| Response::new(200, "OK")), Server::start(|_| Response::new(200, "")));
        let no_receiver = heartbeat(&switch) + &missing("a");
        let agent = Agent::running(&no_receiver);
        agent.await_reason("file:a", "SourceMissing");
        await_pings(&switch);

        agent.reload(&format!("{no_receiver}{PAGER}[notify.other]\nurl = '{}'", other.url));
        agent.await_reason("notify:pager", "NotifyFailed");
        await_pings(&switch);

        agent.reload(&format!("{no_receiver}{PAGER}"));
        agent.await_message("agent:self", "NotifyFailed", "heartbeat is held back");
        let pings = switch.requests().len();
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert_eq!(switch.requests().len(), pings);

        agent.cli(&["pause"]).success();
        await_pings(&switch);
        agent.cli(&["resume"]).success();
        agent.await_message("agent:self", "NotifyFailed", "heartbeat is held back");
        let _receiver = receiver();
        agent.await_reason("agent:self", "Ok");
        await_pings(&switch);
    });
}
