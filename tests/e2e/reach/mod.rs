//! `[reach.NAME]`, with each fault made for real.

mod network;
mod server;

use hostkeel_tests::agent::{Agent, Condition};

const API: &str = "reach:api";

fn section(url: &str) -> String {
    format!("[reach.api]\nurl = '{url}'\nevery = '100ms'\n")
}

#[track_caller]
fn expect(agent: &Agent, reason: &str, words: &str) -> Condition {
    let found = agent.check(API);
    assert!(found.reason == reason && found.message.contains(words), "{found:?}");
    found
}
