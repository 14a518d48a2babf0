//! `hostkeel pause`, `resume` and `silence`

use std::time::Duration;

use jiff::Timestamp;

use super::selection::selector;
use super::{Agent, Exit, Failure, Outcome, output, status, wake_agent};
use crate::act::pause::{self, Pause};
use crate::act::silence;
use crate::config::Selector;
use crate::daemon::control::Request;
use crate::duration::{self, human};
use crate::host::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// For how long [default: until `resume`]
    #[arg(value_name = "D", value_parser = duration::parse)]
    duration: Option<Duration>,
}

#[derive(clap::Args)]
pub struct SilenceArgs {
    /// KIND:NAME, or KIND for all of that kind
    #[arg(value_parser = selector)]
    subject: Selector,
    /// For how long; 0s ends a silence
    #[arg(value_name = "D", value_parser = duration::parse)]
    duration: Duration,
}

pub async fn silence(SilenceArgs { subject, duration }: SilenceArgs, agent: &Agent) -> Outcome {
    let known: Vec<_> = match status::conditions(agent).await {
        Ok(conditions) => conditions.into_iter().map(|condition| condition.subject).collect(),
        Err(failure) if agent.config_error.is_some() => return Err(failure),
        Err(_) => agent.config.sections.keys().cloned().collect(),
    };
    let subjects: Vec<_> = known.into_iter().filter(|known| subject.selects(known)).collect();
    if subjects.is_empty() {
        return Err(Failure::usage(format!("nothing is watched as {subject}")));
    }
    let stored = silence::set(&Store::new(&agent.config), subjects, Timestamp::now() + duration).await;
    stored.map_err(|error| Failure::failed(format!("cannot store it: {error}")))?;
    wake_agent(&agent.config).await?;
    let message = match duration {
        Duration::ZERO => format!("{subject} may page again.\n"),
        _ => format!("The pages of {subject} are held back for {}.\n", human(duration)),
    };
    output::print(&message).map(|()| Exit::Healthy)
}

pub async fn pause(Args { duration }: Args, agent: &Agent) -> Outcome {
    let span =
        duration.map_or("until `hostkeel resume`".into(), |duration| format!("for {}", human(duration)));
    let pause = Pause { until: duration.map(|duration| Timestamp::now() + duration), is_assumed: false };
    set(agent, Some(pause), &format!("Hooks, pages and restarts are held back {span}.\n")).await
}

pub async fn resume(agent: &Agent) -> Outcome {
    set(agent, None, "Hooks and restarts may run.\n").await
}

async fn set(agent: &Agent, pause: Option<Pause>, message: &str) -> Outcome {
    // With a broken config, only a running agent shows that we have the right directories.
    if agent.config_error.is_some() {
        agent.ask(Request::Status).await?;
    }
    pause::set(&Store::new(&agent.config), pause)
        .await
        .map_err(|error| Failure::failed(format!("cannot store it: {error}")))?;
    wake_agent(&agent.config).await?;
    output::print(message).map(|()| Exit::Healthy)
}
