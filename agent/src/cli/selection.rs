//! Which subjects `status`, `check` and `wait` look at, and what counts against them.

use super::{Exit, Failure};
use crate::config::{Selector, Subject};
use crate::health::{Condition, Fault, Reason, State};
use crate::report::node::own_conditions;
use crate::watch::KINDS;

#[derive(clap::Args)]
pub struct Selection {
    /// Count a warning as a failure, except Paused
    #[arg(long)]
    pub strict: bool,
    /// Leave out the faults of the whole cluster, which replacing this node would not end
    #[arg(long, conflicts_with = "subjects")]
    pub this_node: bool,
    /// KIND:NAME, or KIND for all of that kind [default: everything]
    #[arg(value_name = "SUBJECT", value_parser = selector)]
    pub subjects: Vec<Selector>,
}

pub fn selector(text: &str) -> anyhow::Result<Selector> {
    Selector::parse(text, &Vec::from_iter(KINDS.iter().map(|kind| kind.name)))
}

impl Selection {
    /// A selector that selects nothing is an error, so that a typing mistake does not pass as healthy.
    pub fn select(&self, mut conditions: Vec<Condition>) -> Result<Vec<Condition>, Failure> {
        if self.this_node {
            return Ok(own_conditions(&conditions));
        }
        let selectors = &self.subjects;
        let is_used =
            |selector: &&Selector| conditions.iter().any(|condition| selector.selects(&condition.subject));
        if let Some(unused) = selectors.iter().find(|selector| !is_used(selector)) {
            return Err(Failure::usage(format!("nothing is watched as {unused}")));
        }
        conditions.retain(|condition| {
            selectors.is_empty() || selectors.iter().any(|selector| selector.selects(&condition.subject))
        });
        Ok(conditions)
    }

    /// The fault that decides the exit status, unless all is healthy.
    pub fn worst_obstacle<'a>(&self, conditions: &'a [Condition]) -> Option<(Exit, &'a Subject, &'a Fault)> {
        let exit = |fault: &Fault| match fault.state {
            State::Fail => Some(Exit::Failed),
            State::Unknown => Some(Exit::Unknown),
            State::Warn => (self.strict && fault.reason != Reason::Paused).then_some(Exit::Failed),
            State::Ok => None,
        };
        let obstacles = conditions.iter().flat_map(|condition| {
            condition.faults().filter_map(move |fault| Some((exit(fault)?, &condition.subject, fault)))
        });
        obstacles.min_by_key(|(exit, ..)| *exit != Exit::Failed)
    }
}
