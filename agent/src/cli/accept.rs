//! `hostkeel accept`

use super::{Exit, Failure, Outcome, output, wake_agent};
use crate::config::Subject;
use crate::host::store::Store;
use crate::watch::Config;
use crate::watch::{etcd, mount, route};

#[derive(clap::Args)]
pub struct Args {
    /// etcd:NAME for its cluster, mount:NAME for its disk, or route:NAME for its lost routes
    subject: String,
}

pub async fn run(Args { subject }: Args, config: &Config) -> Outcome {
    let store = Store::new(config);
    let expected = match subject.split_once(':') {
        Some(("etcd", name)) => {
            let section = config.get(name).map_err(Failure::usage)?;
            etcd::accept(name, section, &store).await.map_err(Failure::failed)?.to_string()
        }
        Some(("mount", name)) => {
            let section = config.get(name).map_err(Failure::usage)?;
            mount::accept(name, section, &store).await.map_err(Failure::failed)?
        }
        Some(("route", name)) => {
            if !config.sections.contains_key(&Subject::new("route", name)) {
                return Err(Failure::usage(format!("the config has no [route.{name}]")));
            }
            route::accept(name, &store);
            "the routes that there are".into()
        }
        _ => return Err(Failure::usage("only an etcd:NAME, a mount:NAME or a route:NAME can be accepted")),
    };
    wake_agent(config).await?;
    output::print(&format!("{subject} now expects {expected}.\n")).map(|()| Exit::Healthy)
}
