//! The command line: one file for each command.

mod accept;
mod backup;
mod check;
mod config;
mod exit;
mod explain;
mod init;
mod logs;
mod maintenance;
mod notify;
mod output;
mod pause;
mod refresh;
mod report;
mod routes;
mod run;
mod selection;
mod status;
mod token;
mod validate;
mod wait;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use exit::{Exit, Failure, Outcome};

use crate::config::{DEFAULT_PATH, Subject};
use crate::daemon::control::{self, Request, Response};
use crate::duration::DAY;
use crate::node;
use crate::remote::azure::imds;
use crate::text::printable;
use crate::watch::Config;

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "Exit status: 0 healthy, 1 failing, 2 bad usage or config, 3 unknown or no agent."
)]
struct Cli {
    /// The config file; conf.d/*.toml beside it is merged in
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_PATH)]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent; SIGHUP reloads the config
    Run,
    /// Show the running agent's conditions
    Status(status::StatusArgs),
    /// Judge everything once, with no agent; publishes and restarts nothing
    Check(output::Args),
    /// Wait until the agent runs and the subjects are ok or warn
    Wait(wait::Args),
    /// Say what a reason means and what to do
    Explain(explain::Args),
    /// Print what a ticket needs, with no secret
    Report(report::Args),
    /// Check the config and the credential files that it names, with no network
    Validate,
    /// Print the sections in effect, and where each value came from
    Config,
    /// Print what is left to decide about this node, such as its cloud login
    Init(init::Args),
    /// Print a live token
    Token(token::Args),
    /// Run a command with a live token in its environment
    Exec(token::ExecArgs),
    /// Ask a token's issuer now
    Refresh(refresh::Args),
    /// List routes, or delete stale cloud routes
    Routes(routes::Args),
    /// Verify a backup
    Backup(backup::Args),
    /// Take etcd's present cluster, etcd's present disk or the present routes as right
    Accept(accept::Args),
    /// Take or give back the cluster's one turn to go down
    #[command(subcommand)]
    Maintenance(maintenance::Command),
    /// Send a test page
    Notify(notify::Args),
    /// Hold back one subject's pages
    Silence(pause::SilenceArgs),
    /// Hold back every hook, page and restart
    Pause(pause::Args),
    /// End a pause
    Resume,
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let started =
        if matches!(command, Command::Exec(_)) { Ok(()) } else { restart_without_identity_variables() };
    let outcome = started.and_then(|()| in_runtime(dispatch(command, &config)));
    let exit = outcome.unwrap_or_else(|Failure { exit, message }| {
        output::complain(&printable(&message));
        exit
    });
    ExitCode::from(exit as u8)
}

/// They would send Azure's SDK to the agent's own endpoint. Where none is set, this does nothing.
fn restart_without_identity_variables() -> Result<(), Failure> {
    if imds::MISLEADING_VARIABLES.iter().all(|name| std::env::var_os(name).is_none()) {
        return Ok(());
    }
    let failed = |error| Failure::failed(format!("cannot start: {error}"));
    let mut again = std::process::Command::new(std::env::current_exe().map_err(failed)?);
    for name in imds::MISLEADING_VARIABLES {
        again.env_remove(name);
    }
    Err(failed(again.args(std::env::args_os().skip(1)).exec()))
}

fn in_runtime(command: impl Future<Output = Outcome>) -> Outcome {
    // Idle threads stay, since a host that has run out of process ids would give no new one.
    let runtime = tokio::runtime::Builder::new_current_thread().thread_keep_alive(DAY).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::failed(format!("cannot start: {error}")))?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, command);
    // A thread may be waiting for a hung disk.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command, path: &Path) -> Outcome {
    if !matches!(command, Command::Run) {
        crate::report::log::start_for_command(matches!(command, Command::Routes(_) | Command::Accept(_)));
    }
    match command {
        Command::Run => Box::pin(run::run(path)).await,
        Command::Status(args) => Box::pin(status::run(args, path)).await,
        Command::Check(args) => Box::pin(check::run(args, &load(path).await?)).await,
        Command::Wait(args) => wait::run(args, &Agent::find(path)?).await,
        Command::Explain(args) => explain::run(args),
        Command::Report(args) => Box::pin(report::run(args, path)).await,
        Command::Validate => Box::pin(validate::run(path)).await,
        Command::Config => Box::pin(config::run(path)).await,
        Command::Init(args) => Box::pin(init::run(args, path)).await,
        Command::Token(args) => token::print(args, &Agent::find(path)?).await,
        Command::Exec(args) => token::exec(args, &Agent::find(path)?).await,
        Command::Refresh(args) => refresh::run(args, &Agent::find(path)?).await,
        Command::Routes(args) => Box::pin(routes::run(args, &load(path).await?)).await,
        Command::Backup(args) => Box::pin(backup::run(args, path)).await,
        Command::Accept(args) => Box::pin(accept::run(args, &load(path).await?)).await,
        Command::Maintenance(command) => Box::pin(maintenance::run(command, &load(path).await?)).await,
        Command::Notify(args) => Box::pin(notify::run(args, &load(path).await?)).await,
        Command::Silence(args) => pause::silence(args, &Agent::find(path)?).await,
        Command::Pause(args) => pause::pause(args, &Agent::find(path)?).await,
        Command::Resume => pause::resume(&Agent::find(path)?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hostkeel", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Healthy)
        }
    }
}

/// The config in effect, with the sections that are found on this node.
async fn load(path: &Path) -> Result<Config, Failure> {
    let effective = Box::pin(node::load(path)).await?;
    for fault in &effective.drift {
        output::complain(&printable(&format!("warning: {}", fault.message)));
    }
    Ok(effective.config)
}

/// The running agent. It can be reached even through a broken config, since it runs on with the old one.
struct Agent {
    config: Config,
    config_error: Option<String>,
}

impl Agent {
    /// It reads none of the node's files, since their disk may hang.
    fn find(path: &Path) -> Result<Self, Failure> {
        Ok(match node::load_written(path) {
            Ok(config) => Self { config, config_error: None },
            Err(error) => Self { config: Config::salvage(path)?, config_error: Some(error.to_string()) },
        })
    }

    async fn ask(&self, request: Request) -> Result<Response, Failure> {
        control::ask(&self.config.runtime_dir, request)
            .await
            .map_err(|why| self.blame_config(Failure::unknown(why)))
    }

    /// A broken config is the likelier cause of `failure`.
    fn blame_config(&self, failure: Failure) -> Failure {
        self.config_error.clone().map_or(failure, Failure::usage)
    }

    fn expect_token(&self, name: &str) -> Result<(), Failure> {
        match self.config_error {
            Some(_) => Subject::of_section("token", name).map(drop).map_err(Failure::usage),
            None => self.config.token(name).map(drop).map_err(Failure::usage),
        }
    }
}

/// Makes the running agent, if there is one, look at everything again. Fails if it cannot see what was stored.
async fn wake_agent(config: &Config) -> Result<(), Failure> {
    match control::ask(&config.runtime_dir, Request::Wake).await {
        Ok(Response::Woken { state_dir }) if !is_same_place(&state_dir, &config.state_dir) => {
            Err(Failure::failed(format!(
                "this has no effect yet: the running agent still has the state_dir {}; restart it",
                state_dir.display()
            )))
        }
        _ => Ok(()),
    }
}

/// A relative state_dir is spelt as the path to the config was.
fn is_same_place(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
