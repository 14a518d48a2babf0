//! `hostkeel report`: what a ticket needs. It must work on a sick node, so each part has a deadline.

mod host;
mod settings;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use jiff::Timestamp;
pub use settings::Redacted;
use tokio::time::timeout;

use super::{Agent, Exit, Failure, Outcome, output, status};
use crate::config::Subject;
use crate::daemon::Runner;
use crate::duration::human;
use crate::health::{Condition, State};
use crate::host::unblock;
use crate::text::printable;
use crate::watch::Config;

/// For reading the config, and again for asking the agent.
const FIRST_STEPS: Duration = Duration::from_secs(2);

/// For all other parts, which are gathered at once.
const DEADLINE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Args {
    /// Add the end of the log of each program that fails; a log can hold secrets
    #[arg(long)]
    logs: bool,
}

pub async fn run(args: Args, path: &Path) -> Outcome {
    let own_path = path.to_owned();
    let read =
        timeout(FIRST_STEPS, unblock(move || (Agent::find(&own_path), Redacted::read(&own_path)))).await;
    let stuck = || Failure::unknown(format!("reading {} hangs", path.display()));
    let (mut agent, settings) = read.unwrap_or_else(|_| (Err(stuck()), Redacted::default()));
    if agent.is_ok()
        && let Ok(Ok(effective)) = timeout(FIRST_STEPS, crate::node::load(path)).await
    {
        agent = Ok(Agent { config: effective.config, config_error: None });
    }
    let answer = match &agent {
        Ok(agent) => timeout(FIRST_STEPS, status::conditions(agent))
            .await
            .unwrap_or_else(|_| Err(Failure::unknown("the agent does not answer"))),
        Err(failure) => Err(Failure::unknown(&failure.message)),
    };
    let config = match &agent {
        Ok(Agent { config, config_error: None }) => Ok(config),
        Ok(Agent { config_error: Some(why), .. }) | Err(Failure { message: why, .. }) => Err(why),
    };
    let has_tokens = answer.is_ok();
    // Without the agent, it is not known which programs fail.
    let has_failed = |subject: &&Subject| {
        let fails = |condition: &Condition| condition.subject == **subject && condition.state == State::Fail;
        answer.as_ref().map_or(true, |conditions| conditions.iter().any(fails))
    };
    let failing =
        Vec::from_iter(config.iter().flat_map(|config| config.sections.keys()).filter(has_failed).cloned());
    let logs = async {
        match config {
            Ok(config) if args.logs => {
                part("Logs", async { Ok(super::logs::of(&failing, config).await) }).await
            }
            _ => String::new(),
        }
    };
    let routes = async |title, kind| {
        if !config.is_ok_and(|config| config.sections.keys().any(|subject| subject.kind() == kind)) {
            return String::new();
        }
        // Without the agent's tokens, the checks and this listing would each log in.
        if kind == "cloud_routes" && !has_tokens {
            return titled(title, "Not listed without the agent. Run `hostkeel routes list`.");
        }
        part(title, host::routes(path, kind)).await
    };
    let (versions, conditions, history, warnings, mounts, kernel_routes, cloud_routes, disk_errors, logs) = tokio::join!(
        part("Versions", host::versions()),
        conditions(answer, config.ok()),
        part("Recent changes, from the journal", host::history()),
        part("Validation", host::validation(path)),
        part("Mounts", host::mounts(config.ok())),
        routes("Kernel routes", "route"),
        routes("Cloud routes", "cloud_routes"),
        part("The kernel's disk errors", host::disk_errors()),
        logs,
    );
    // A config that does not load may have a secret under any key.
    let shown = config
        .map_or_else(|why| format!("Not shown, since it does not load: {why}"), |_| settings.text.clone());
    let shown = titled("Config, without secrets", &shown);
    let parts = [
        versions,
        conditions,
        history,
        shown,
        warnings,
        mounts,
        kernel_routes,
        cloud_routes,
        disk_errors,
        logs,
    ];
    let head = format!("# hostkeel report for {}, {:.0}\n", crate::host::name(), Timestamp::now());
    let text = settings.remove_secrets(head + &parts.concat());
    output::print(&text.lines().map(|line| printable(line) + "\n").collect::<String>())
        .map(|()| Exit::Healthy)
}

async fn part(title: &str, content: impl Future<Output = anyhow::Result<String>>) -> String {
    let content = timeout(DEADLINE, content)
        .await
        .ok()
        .with_context(|| format!("no answer within {}", human(DEADLINE)));
    titled(title, &content.flatten().unwrap_or_else(|why| format!("Not available: {why:#}")))
}

fn titled(title: &str, content: &str) -> String {
    format!("\n## {title}\n\n{}\n", if content.is_empty() { "None." } else { content.trim_end() })
}

async fn conditions(answer: Result<Vec<Condition>, Failure>, config: Option<&Config>) -> String {
    let table = |conditions: &[Condition]| output::table(conditions, Timestamp::now(), false, None);
    let content = match (answer, config) {
        (Ok(conditions), _) => table(&conditions),
        (Err(failure), None) => format!("Not available: {}", failure.message),
        (Err(failure), Some(config)) => {
            let runner = Runner::for_command(config);
            let checks =
                join_all(config.sections.iter().map(|(subject, section)| runner.check(subject, section)));
            let _ = timeout(DEADLINE, checks).await;
            let (why, table) = (failure.message, table(&runner.board.conditions()));
            format!(
                "No conditions from the agent: {why}.\nThese were checked just now. One that is Pending took over {}.\n\n{table}",
                human(DEADLINE)
            )
        }
    };
    titled("Conditions", &content)
}
