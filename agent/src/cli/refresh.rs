//! `hostkeel refresh`

use super::{Agent, Exit, Failure, Outcome, output};
use crate::daemon::control::{Request, Response};

#[derive(clap::Args)]
pub struct Args {
    name: String,
}

pub async fn run(Args { name }: Args, agent: &Agent) -> Outcome {
    agent.expect_token(&name)?;
    let news = match agent.ask(Request::Refresh { name: name.clone() }).await? {
        Response::Refreshed { changed: true } => "changed: a new token is published",
        Response::Refreshed { changed: false } => "unchanged: the issuer gave the same token again",
        Response::Failed(why) => return Err(Failure::failed(format!("token:{name}: {why}"))),
        _ => return Err(Failure::unknown("the agent does not understand this command; restart it")),
    };
    output::print(&format!("token:{name} {news}\n")).map(|()| Exit::Healthy)
}
