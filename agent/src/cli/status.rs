//! `hostkeel status`

use futures_util::future::join_all;

use super::selection::Selection;
use super::{Agent, Exit, Failure, Outcome, output};
use crate::daemon::Runner;
use crate::daemon::control::{Request, Response};
use crate::health::{Condition, State};

pub async fn run(args: output::Args, agent: &Agent) -> Outcome {
    match current(agent, &args.selection).await {
        Ok(conditions) => output::report(conditions, &args),
        Err(failure) if args.json && failure.exit == Exit::Unknown => {
            output::print_json(false, &[]).and(Err(failure))
        }
        Err(failure) => Err(failure),
    }
}

/// The agent's last look at etcd may be from before another member went down, so `--strict` looks again itself.
pub async fn current(agent: &Agent, selection: &Selection) -> Result<Vec<Condition>, Failure> {
    let mut all = conditions(agent).await?;
    let selected = selection.select(all.clone()).unwrap_or_default();
    if !selection.strict || selection.worst_obstacle(&selected).is_some() {
        return Ok(all);
    }
    let runner = Runner::for_command(&agent.config);
    let etcds = selected.iter().filter(|condition| condition.subject.kind() == "etcd");
    let sections = etcds.filter_map(|condition| agent.config.sections.get_key_value(&condition.subject));
    join_all(sections.map(|(subject, section)| runner.check(subject, section))).await;
    for worse in runner.board.conditions().into_iter().filter(|fresh| fresh.state != State::Ok) {
        all.retain(|condition| condition.subject != worse.subject);
        all.insert(0, worse);
    }
    Ok(all)
}

pub async fn conditions(agent: &Agent) -> Result<Vec<Condition>, Failure> {
    match agent.ask(Request::Status).await? {
        Response::Conditions(conditions) => Ok(conditions),
        _ => Err(Failure::unknown("the agent does not understand this command; restart it")),
    }
}
