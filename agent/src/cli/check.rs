//! `hostkeel check`

use futures_util::future::join_all;

use super::Outcome;
use super::output::{self, Selection};
use crate::config::Config;
use crate::daemon::Runner;

pub async fn run(selection: Selection, config: &Config) -> Outcome {
    let (runner, selectors) = (Runner::for_command(config), &selection.subjects);
    let selected = config.sections.iter().filter(|(subject, _)| {
        selectors.is_empty() || selectors.iter().any(|selector| selector.needs(subject))
    });
    join_all(selected.map(|(subject, section)| runner.check(subject, section))).await;
    output::report(runner.board.conditions(), &selection)
}
