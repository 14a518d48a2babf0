//! `hostkeel pause` and `hostkeel resume`

use std::time::Duration;

use jiff::Timestamp;

use super::{Agent, Exit, Failure, Outcome, output, wake_agent};
use crate::act::pause::{self, Pause};
use crate::daemon::control::Request;
use crate::duration::{self, human};
use crate::host::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// For how long [default: until `resume`]
    #[arg(value_name = "D", value_parser = duration::parse)]
    duration: Option<Duration>,
}

pub async fn pause(Args { duration }: Args, agent: &Agent) -> Outcome {
    let span =
        duration.map_or("until `hostkeel resume`".into(), |duration| format!("for {}", human(duration)));
    let pause = Pause { until: duration.map(|duration| Timestamp::now() + duration) };
    set(agent, Some(pause), &format!("Hooks and restarts are held back {span}.\n")).await
}

pub async fn resume(agent: &Agent) -> Outcome {
    set(agent, None, "Hooks and restarts may run.\n").await
}

async fn set(agent: &Agent, pause: Option<Pause>, news: &str) -> Outcome {
    // With a broken config, only a running agent shows that we have the right directories.
    if agent.config_error.is_some() {
        agent.ask(Request::Status).await?;
    }
    pause::set(&Store::new(&agent.config), pause)
        .await
        .map_err(|error| Failure::failed(format!("cannot store it: {error}")))?;
    wake_agent(&agent.config).await?;
    output::print(news).map(|()| Exit::Healthy)
}
