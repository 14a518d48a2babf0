//! `hostkeel wait`

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::selection::Selection;
use super::{Agent, Exit, Failure, Outcome, status};
use crate::duration::{self, SECOND, human};

#[derive(clap::Args)]
pub struct Args {
    /// Exit with 1 after this long
    #[arg(long, value_name = "D", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, agent: &Agent) -> Outcome {
    let deadline = Instant::now() + args.timeout;
    loop {
        // Even with no time left, the agent gets a moment to answer.
        let answer = timeout_at(
            deadline.max(Instant::now() + if args.selection.strict { 15 * SECOND } else { SECOND }),
            Box::pin(status::current(agent, &args.selection)),
        )
        .await;
        let obstacle = match answer.unwrap_or_else(|_| Err(Failure::unknown("the agent does not answer"))) {
            Err(failure) if failure.exit == Exit::Usage => return Err(failure),
            Err(failure) => failure.message,
            Ok(conditions) => match args.selection.select(conditions) {
                // A subject that is not there may yet come, with a mount or a reload.
                Err(failure) => failure.message,
                Ok(conditions) => match args.selection.worst_obstacle(&conditions) {
                    Some((_, subject, fault)) => format!("{subject} is {}: {}", fault.reason, fault.message),
                    None => return Ok(Exit::Healthy),
                },
            },
        };
        if Instant::now() >= deadline {
            return Err(Failure::failed(format!("gave up after {}: {obstacle}", human(args.timeout))));
        }
        sleep(if args.selection.strict { SECOND } else { SECOND / 10 }).await;
    }
}
