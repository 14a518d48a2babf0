//! `hostkeel accept`

use super::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {}

// Print with super::output. Tokens: daemon::Runner::for_command(config).context. Afterwards: super::wake_agent.
pub async fn run(_args: Args, _config: &crate::config::Config) -> Outcome {
    Err(Failure::usage("this command is not built yet"))
}
