//! `hostkeel routes prune`: the only code that deletes a route.

use std::collections::BTreeSet;

use crate::cli::{Exit, Failure, Outcome, output, wake_agent};
use crate::daemon::Runner;
use crate::health::Fault;
use crate::text::printable;
use crate::token::CallError;
use crate::watch::Config;
use crate::watch::cloud_routes::config::CloudRoutes;
use crate::watch::cloud_routes::{Judged, Route, Standing, Survey, Table};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The name of a [cloud_routes.NAME] section
    name: String,
    /// Look again, and delete the routes that are still stale
    #[arg(long)]
    apply: bool,
    /// Go on even if more than half of the judged routes look stale
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, config: &Config) -> Outcome {
    let name = args.name.strip_prefix("cloud_routes:").unwrap_or(&args.name);
    let section: &CloudRoutes = config.get(name).map_err(Failure::usage)?;
    let table = Table::new(section.clone(), &Runner::for_command(config).context);
    let first = survey(&table).await?;
    let done = print_unknown(&first)?;
    if first.having(Standing::Stale).next().is_none() {
        return say("nothing to delete").map(|()| done);
    }
    if !args.apply {
        for Judged { route, evidence, .. } in first.having(Standing::Stale) {
            say(&format!("would delete {route}: {evidence}"))?;
        }
        return match refuse_too_many(&first, 0, args.force) {
            Ok(()) => say("nothing was deleted; add --apply to delete"),
            Err(Failure { message, .. }) => say(&message),
        }
        .map(|()| done);
    }
    refuse_too_many(&first, 0, args.force)?;
    let pruned = prune(&table, name, &first, args.force).await;
    let _ = wake_agent(config).await;
    pruned.map(|exit| if done == Exit::Healthy { exit } else { done })
}

/// A deletion can take minutes, and a next hop can come back meanwhile. So each one gets a new look.
async fn prune(table: &Table, section: &str, first: &Survey, force: bool) -> Outcome {
    let (mut deleted, mut exit) = (Vec::new(), Exit::Healthy);
    for Judged { route, .. } in first.having(Standing::Stale) {
        let latest = survey(table).await?;
        refuse_too_many(&latest, deleted.len(), force)?;
        match latest.routes.iter().find(|judged| judged.route == *route) {
            Some(Judged { standing: Standing::Stale, .. }) => {
                delete(table, section, route).await?;
                deleted.push(route);
            }
            Some(Judged { evidence, .. }) => {
                say(&format!("keeping {route}: a new look differs: {evidence}"))?;
                if print_unknown(&latest)? != Exit::Healthy {
                    exit = Exit::Unknown;
                }
            }
            None => say(&format!("skipping {route}: it has just been changed or deleted"))?,
        }
    }
    read_back(table, &deleted).await.map(|()| exit)
}

async fn delete(table: &Table, section: &str, route: &Route) -> Result<(), Failure> {
    let subject = format!("cloud_routes:{section}");
    // Said first, so that the way back is on record even if this is interrupted.
    let (what, undo) = (format!("deleting {route}"), format!("to undo: {}", table.undo(route)));
    say(&what)?;
    say(&format!("  {undo}"))?;
    tracing::warn!(subject, "{}", printable(&format!("{what}; {undo}")));
    table.delete(route).await.map_err(|error| {
        let message = format!("cannot delete {route}: {}", explain(table, &error));
        tracing::warn!(subject, "{}", printable(&message));
        Failure::failed(message)
    })
}

async fn read_back(table: &Table, deleted: &[&Route]) -> Result<(), Failure> {
    let unread = |error| Failure::unknown(format!("cannot read the table back: {}", explain(table, &error)));
    let left: BTreeSet<_> = table.routes().await.map_err(unread)?.into_iter().collect();
    match deleted.iter().find(|route| left.contains(route)) {
        Some(route) => {
            Err(Failure::failed(format!("{route} is still there; does a controller put it back?")))
        }
        None => say(&format!("deleted {}; read back, the table holds {} more", deleted.len(), left.len())),
    }
}

async fn survey(table: &Table) -> Result<Survey, Failure> {
    table.survey().await.map_err(|error| Failure::unknown(explain(table, &error)))
}

fn print_unknown(survey: &Survey) -> Outcome {
    let mut exit = Exit::Healthy;
    if let Some(Fault { message, hint, .. }) = &survey.nodes_failure {
        say(&format!(
            "cannot compare with the Nodes, so only the cloud's evidence counts: {message}. {hint}"
        ))?;
        exit = Exit::Unknown;
    }
    for Judged { route, evidence, .. } in survey.having(Standing::Unknown) {
        say(&format!("cannot judge {route}: {evidence}"))?;
        exit = Exit::Unknown;
    }
    Ok(exit)
}

/// So many stale routes are more likely a wrong listing than so many dead nodes.
/// The routes that this run has `deleted` still count.
fn refuse_too_many(survey: &Survey, deleted: usize, force: bool) -> Result<(), Failure> {
    let stale = deleted + survey.having(Standing::Stale).count();
    let judged = deleted + survey.routes.iter().filter(|judged| judged.standing.is_judged()).count();
    if stale * 2 <= judged || force {
        return Ok(());
    }
    let outcome =
        if deleted == 0 { "nothing was deleted".into() } else { format!("stopped after {deleted}") };
    Err(Failure::failed(format!(
        "{outcome}: {stale} of the {judged} routes that can be judged look stale, which is more than half; \
         if `hostkeel routes list` is right about them, use --apply --force"
    )))
}

fn explain(table: &Table, error: &CallError) -> String {
    let Fault { message, hint, .. } = table.check_failed(error);
    format!("{}. {hint}", message.trim_end_matches('.'))
}

fn say(line: &str) -> Result<(), Failure> {
    output::print(&(printable(line) + "\n"))
}
