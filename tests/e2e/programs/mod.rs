//! Unmodified programs, with tokens from the agent, against real stores.

mod endpoint;
mod kubernetes;
mod rereading;
mod snapshot;
mod swift;

use std::process::Command;

use hostkeel_tests::agent::{Agent, binary};

/// Runs `script` beside the agent's config, with `hostkeel` on the path and no other credentials.
pub fn bash(agent: &Agent, script: &str) -> Command {
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]).current_dir(agent.path(""));
    command.env_clear().env("PATH", path).env("HOME", agent.path("home"));
    command
}
