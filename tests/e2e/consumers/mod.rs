//! `[consumer.*]`: programs that log in once.

mod expiry;
mod hosts;
mod incidents;
mod planned;
mod program;
mod quorum;
mod restarts;
mod slips;
mod startup;

use std::fs::File;
use std::time::UNIX_EPOCH;

use hostkeel_tests::agent::{Agent, Condition};
use hostkeel_tests::wait;

const SUBJECT: &str = "consumer:main";

/// `[consumer.main]`, with the token `storage`.
fn section(process: &[&str], keys: &str) -> String {
    format!("[consumer.main]\ntoken = 'storage'\nprocess = {process:?}\n{keys}\n")
}

#[track_caller]
fn await_words(agent: &Agent, reason: &str, words: &str) -> Condition {
    wait::for_value(|| match agent.condition(SUBJECT) {
        Some(condition) if condition.reason == reason && condition.message.contains(words) => Ok(condition),
        other => Err(format!("it should be {reason} with {words:?}, and is {other:?}")),
    })
}

/// Waits until a restart has been held back for all the time in which it was due.
#[track_caller]
fn await_held_back(agent: &Agent, cause: &str) {
    let message = await_words(agent, "TokenExpired", cause).message;
    assert!(message.contains("it is not restarted, because"), "{message}");
}

/// Writes a file in `control/` that is older than any process.
fn write_old(agent: &Agent, path: &str, content: &str) {
    let draft = agent.write("draft-file", content);
    File::open(&draft).unwrap().set_modified(UNIX_EPOCH).unwrap();
    std::fs::create_dir_all(agent.path(path).parent().unwrap()).unwrap();
    std::fs::rename(draft, agent.path(path)).unwrap();
}
