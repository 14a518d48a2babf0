//! `[consumer.*]`: programs that log in once.

mod expiry;
mod incidents;
mod program;
mod quorum;
mod restarts;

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
