//! What an operator on call asks of the agent.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::wait;

#[test]
fn max_state_tones_a_failure_down_and_strict_counts_it_but_not_a_pause() {
    isolated(|| {
        let agent =
            Agent::running("[reach.r]\nurl = 'tcp://127.0.0.1:9001'\nevery = '100ms'\nmax_state = 'warn'");
        assert_eq!(agent.await_reason("reach:r", "Refused").state, "warn");
        for command in [&["status"][..], &["check"], &["wait", "--timeout", "0s"]] {
            assert_eq!(
                (agent.cli(command).code, agent.cli(&[command, &["--strict"]].concat()).code),
                (0, 1),
                "{command:?}"
            );
        }
        assert_eq!(agent.cli(&["status", "--short"]).success().trim(), "reach:r Refused, 1 ok");

        let _server = Server::start_on("127.0.0.1:9001", None, |_| Response::Close);
        agent.cli(&["pause"]).success();
        agent.cli(&["wait", "--strict"]).success();
    });
}

#[test]
fn a_fault_that_came_and_went_shows_in_the_counter() {
    isolated(|| {
        let mut agent = Agent::new(
            "[metrics]\nlisten = '127.0.0.1:9169'\n[file.f]\nsource = 'source'\ntargets = 'run/f'",
        );
        agent.write("source", "text");
        agent.start();
        let await_count = |count| {
            let line = format!(r#"hostkeel_condition_changes_total{{subject="file:f"}} {count}"#);
            wait::until(&line, || shell("curl -s 127.0.0.1:9169/metrics || true").contains(&line));
        };
        agent.await_reason("file:f", "Ok");
        await_count(0);
        std::fs::remove_file(agent.path("source")).unwrap();
        agent.await_reason("file:f", "SourceMissing");
        agent.write("source", "text");
        await_count(2);
        assert_eq!(agent.cli(&["status", "--json"]).json()["host"], shell("uname -n"));
    });
}

#[test]
fn explain_prints_the_words_of_the_journal_catalog() {
    let agent = Agent::new("");
    let one_line = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let catalog = one_line(
        &std::fs::read_to_string(hostkeel_tests::agent::repository("systemd/hostkeel.catalog")).unwrap(),
    );
    let all = agent.cli(&["explain"]).success();
    assert!(all.lines().count() > 200);
    for line in all.lines().filter(|line| line.starts_with(' ')) {
        assert!(catalog.contains(line.trim()), "{line}");
    }
    assert!(agent.cli(&["explain", "readonly:"]).success().starts_with("ReadOnly (fail"));
    assert!(agent.cli(&["explain", "RedOnly"]).stderr.contains("the nearest is ReadOnly"));
}
