//! `hostkeel routes prune`: the only code that deletes a route.

use std::collections::BTreeSet;

use crate::cli::{Exit, Failure, Outcome, output, wake_agent};
use crate::daemon::Runner;
use crate::health::Verdict;
use crate::text::printable;
use crate::token::CallError;
use crate::watch::Config;
use crate::watch::cloud_routes::config::CloudRoutes;
use crate::watch::cloud_routes::{Judged, Route, Standing, Table};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The name of a [cloud_routes.NAME] section
    name: String,
    /// Look again, and delete the routes that are still stale
    #[arg(long)]
    apply: bool,
    /// Go on even if more than half of the routes inside `within` look stale
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, config: &Config) -> Outcome {
    let name = args.name.strip_prefix("cloud_routes:").unwrap_or(&args.name);
    let section: &CloudRoutes = config.get(name).map_err(Failure::usage)?;
    let table = Table::new(section.clone(), &Runner::for_command(config).context);
    let first = survey(&table).await?;
    let done = tell_doubts(&first)?;
    if having(Standing::Stale, &first).next().is_none() {
        return say("nothing to delete").map(|()| done);
    }
    if !args.apply {
        for Judged { route, evidence, .. } in having(Standing::Stale, &first) {
            say(&format!("would delete {route}: {evidence}"))?;
        }
        return match refuse_too_many(&first, args.force) {
            Ok(()) => say("nothing was deleted; add --apply to delete"),
            Err(Failure { message, .. }) => say(&message),
        }
        .map(|()| done);
    }
    refuse_too_many(&first, args.force)?;
    let second = survey(&table).await?;
    let done = if done == Exit::Healthy { tell_doubts(&second)? } else { done };
    refuse_too_many(&second, args.force)?;
    let still_stale: BTreeSet<_> = having(Standing::Stale, &second).map(|judged| &judged.route).collect();
    let (doomed, spared): (Vec<_>, Vec<_>) = having(Standing::Stale, &first)
        .map(|judged| &judged.route)
        .partition(|route| still_stale.contains(route));
    spared.iter().try_for_each(|route| say(&format!("keeping {route}: the second look differs")))?;
    let deleted = delete(&table, name, &doomed).await;
    let _ = wake_agent(config).await;
    deleted.map(|()| done)
}

async fn delete(table: &Table, section: &str, doomed: &[&Route]) -> Result<(), Failure> {
    let subject = format!("cloud_routes:{section}");
    for route in doomed {
        // Said first, so that the way back is on record even if this is interrupted.
        let (what, undo) = (format!("deleting {route}"), format!("to undo: {}", table.undo(route)));
        say(&what)?;
        say(&format!("  {undo}"))?;
        tracing::warn!(subject, "{}", printable(&format!("{what}; {undo}")));
        if let Err(error) = table.delete(route).await {
            let message = format!("cannot delete {route}: {}", explain(table, &error));
            tracing::warn!(subject, "{}", printable(&message));
            return Err(Failure::failed(message));
        }
    }
    let unread = |error| Failure::unknown(format!("cannot read the table back: {}", explain(table, &error)));
    let left: BTreeSet<_> = table.routes().await.map_err(unread)?.into_iter().collect();
    match doomed.iter().find(|route| left.contains(route)) {
        Some(route) => {
            Err(Failure::failed(format!("{route} is still there; does a controller put it back?")))
        }
        None => say(&format!("deleted {}; read back, the table holds {} more", doomed.len(), left.len())),
    }
}

async fn survey(table: &Table) -> Result<Vec<Judged>, Failure> {
    table.survey().await.map_err(|error| Failure::unknown(explain(table, &error)))
}

fn tell_doubts(routes: &[Judged]) -> Outcome {
    let mut exit = Exit::Healthy;
    for Judged { route, evidence, .. } in having(Standing::Unknown, routes) {
        say(&format!("cannot judge {route}: {evidence}"))?;
        exit = Exit::Unknown;
    }
    Ok(exit)
}

/// So many stale routes are more likely a wrong listing than so many dead nodes.
fn refuse_too_many(routes: &[Judged], force: bool) -> Result<(), Failure> {
    let stale = having(Standing::Stale, routes).count();
    let inside = routes.len() - having(Standing::Foreign, routes).count();
    if stale * 2 <= inside || force {
        return Ok(());
    }
    Err(Failure::failed(format!(
        "nothing was deleted: {stale} of the {inside} routes inside `within` look stale, which is more than \
         half; if `hostkeel routes list` is right about them, use --apply --force"
    )))
}

fn having(standing: Standing, routes: &[Judged]) -> impl Iterator<Item = &Judged> {
    routes.iter().filter(move |judged| judged.standing == standing)
}

fn explain(table: &Table, error: &CallError) -> String {
    let Verdict { message, hint, .. } = table.check_failed(error);
    format!("{}. {hint}", message.trim_end_matches('.'))
}

fn say(line: &str) -> Result<(), Failure> {
    output::print(&(printable(line) + "\n"))
}
