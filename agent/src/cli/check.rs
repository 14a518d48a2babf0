//! `hostkeel check`

use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Outcome, output};
use crate::daemon::Runner;
use crate::duration::SECOND;
use crate::watch::{Config, causes};

pub async fn run(args: output::Args, config: &Config) -> Outcome {
    let (runner, selectors) = (Runner::for_command(config), &args.selection.subjects);
    let selected = config.sections.iter().filter(|(subject, _)| {
        selectors.is_empty() || selectors.iter().any(|selector| selector.needs(subject))
    });
    join_all(selected.map(|(subject, section)| runner.check(subject, section))).await;
    // A hung disk must not hold back the verdicts.
    let _ = timeout(SECOND, causes::follow(config.clone(), &runner.board)).await;
    output::report(runner.board.conditions(), &args)
}
