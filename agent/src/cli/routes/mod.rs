//! `hostkeel routes`

mod list;
mod prune;

use super::Outcome;
use crate::watch::Config;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each watched route with its verdict and the evidence
    List(list::Args),
    /// Show the stale routes of a [cloud_routes.NAME]; delete them with --apply
    Prune(prune::Args),
}

pub async fn run(args: Args, config: &Config) -> Outcome {
    match args.action {
        Action::List(args) => list::run(args, config).await,
        Action::Prune(args) => prune::run(args, config).await,
    }
}
