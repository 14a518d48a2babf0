//! `hostkeel token` and `hostkeel exec`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;

use super::{Agent, Exit, Failure, Outcome, output};
use crate::daemon::control::Request;
use crate::duration::SECOND;
use crate::text::printable;
use crate::token::config::Format;
use crate::token::{Files, Published};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// token, json, header, env, clouds.yaml or exec-credential
    #[arg(long, value_name = "F", default_value = "token")]
    format: Format,
}

#[derive(clap::Args)]
pub struct ExecArgs {
    name: String,
    #[arg(value_name = "CMD", required = true, last = true)]
    command: Vec<OsString>,
}

pub async fn print(args: Args, agent: &Agent) -> Outcome {
    let published = live(&args.name, agent).await?;
    let text = if args.format == Format::ExecCredential {
        Some(published.exec_credential(wanted_api_version().as_deref()))
    } else {
        published.render(&args.name, args.format)
    };
    let mut text = text.ok_or_else(|| Failure::usage("only a Keystone token has a clouds.yaml"))?;
    if args.format == Format::Token && std::io::stdout().is_terminal() {
        text.push('\n');
    }
    output::print(&text).map(|()| Exit::Healthy)
}

/// client-go refuses an ExecCredential of another version than its kubeconfig names.
fn wanted_api_version() -> Option<String> {
    let request: serde_json::Value =
        serde_json::from_str(&std::env::var("KUBERNETES_EXEC_INFO").ok()?).ok()?;
    request["apiVersion"].as_str().map(String::from)
}

/// Becomes the command, so that its exit status and its signals are the caller's to see.
pub async fn exec(args: ExecArgs, agent: &Agent) -> Outcome {
    let published = live(&args.name, agent).await?;
    let error = std::process::Command::new(&args.command[0])
        .args(&args.command[1..])
        .envs(published.variables())
        .exec();
    output::complain(&printable(&format!("cannot run {}: {error}", args.command[0].display())));
    // As a shell has it.
    std::process::exit(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
}

async fn live(name: &str, agent: &Agent) -> Result<Published, Failure> {
    agent.expect_token(name)?;
    let files = Files::new(&agent.config.runtime_dir, name);
    // Rides out the moment between a cached token's expiry and the next one.
    for _ in 0..20 {
        if !files.has_just_died() || agent.ask(Request::Status).await.is_err() {
            break;
        }
        tokio::time::sleep(SECOND / 10).await;
    }
    let missing = |why| {
        agent.blame_config(Failure::failed(format!(
            "token:{name} has no live token ({why}); see `hostkeel status`"
        )))
    };
    files.live().map_err(missing)
}
