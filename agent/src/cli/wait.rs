//! `hostkeel wait`

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Agent, Exit, Failure, Outcome, output, status};
use crate::config::Selector;
use crate::duration::{self, SECOND, human};
use crate::health::{Condition, State};

#[derive(clap::Args)]
pub struct Args {
    /// Exit with 1 after this long
    #[arg(long, value_name = "D", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
    /// KIND:NAME, or KIND for all of that kind [default: everything]
    #[arg(value_name = "SUBJECT")]
    subjects: Vec<Selector>,
}

pub async fn run(args: Args, agent: &Agent) -> Outcome {
    let deadline = Instant::now() + args.timeout;
    loop {
        // Even with no time left, the agent gets a moment to answer.
        let answer = timeout_at(deadline.max(Instant::now() + SECOND), status::conditions(agent)).await;
        let obstacle = match answer.unwrap_or_else(|_| Err(Failure::unknown("the agent does not answer"))) {
            Err(failure) if failure.exit == Exit::Usage => return Err(failure),
            // A subject that is not there may yet come, with a mount or a reload.
            conditions => {
                match conditions.and_then(|conditions| output::select(conditions, &args.subjects)) {
                    Err(failure) => failure.message,
                    Ok(conditions) => match conditions.iter().find(|condition| condition.state > State::Warn)
                    {
                        Some(Condition { subject, reason, message, .. }) => {
                            format!("{subject} is {reason}: {message}")
                        }
                        None => return Ok(Exit::Healthy),
                    },
                }
            }
        };
        if Instant::now() >= deadline {
            return Err(Failure::failed(format!("gave up after {}: {obstacle}", human(args.timeout))));
        }
        sleep(SECOND / 10).await;
    }
}
