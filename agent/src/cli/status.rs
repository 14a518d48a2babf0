//! `hostkeel status`

use super::{Agent, Exit, Failure, Outcome, output};
use crate::daemon::control::{Request, Response};
use crate::health::Condition;

pub async fn run(args: output::Args, agent: &Agent) -> Outcome {
    match conditions(agent).await {
        Ok(conditions) => output::report(conditions, &args),
        Err(failure) if args.json && failure.exit == Exit::Unknown => {
            output::print_json(false, &[]).and(Err(failure))
        }
        Err(failure) => Err(failure),
    }
}

pub async fn conditions(agent: &Agent) -> Result<Vec<Condition>, Failure> {
    match agent.ask(Request::Status).await? {
        Response::Conditions(conditions) => Ok(conditions),
        _ => Err(Failure::unknown("the agent does not understand this command; restart it")),
    }
}
