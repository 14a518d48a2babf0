//! `hostkeel accept`

use super::{Exit, Failure, Outcome, output, wake_agent};
use crate::host::store::Store;
use crate::watch::Config;
use crate::watch::etcd;

#[derive(clap::Args)]
pub struct Args {
    /// The section whose cluster to accept
    #[arg(value_name = "etcd:NAME")]
    subject: String,
}

pub async fn run(Args { subject }: Args, config: &Config) -> Outcome {
    let name =
        subject.strip_prefix("etcd:").ok_or_else(|| Failure::usage("only an etcd:NAME can be accepted"))?;
    let section = config.get(name).map_err(Failure::usage)?;
    let cluster = etcd::accept(name, section, &Store::new(config)).await.map_err(Failure::failed)?;
    wake_agent(config).await?;
    output::print(&format!("{subject} now expects {cluster}.\n")).map(|()| Exit::Healthy)
}
