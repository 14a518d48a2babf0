//! `hostkeel routes list`

use futures_util::future::join_all;
use serde::Serialize;

use crate::cli::{Exit, Failure, Outcome, output};
use crate::config::Subject;
use crate::daemon::Runner;
use crate::health::{Reason, Verdict};
use crate::text::printable;
use crate::watch::cloud_routes::config::CloudRoutes;
use crate::watch::cloud_routes::{Judged, Standing, Table};
use crate::watch::{Config, Section};
use crate::watch::{Context, route};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A section's name, or a subject [default: all]
    name: Option<String>,
}

#[derive(Serialize)]
struct Row<'a> {
    subject: &'a Subject,
    route: String,
    verdict: String,
    evidence: String,
}

pub async fn run(args: Args, config: &Config) -> Outcome {
    let is_selected = |subject: &Subject| {
        let names = [subject.name(), subject.kind(), &subject.to_string()];
        ["route", "cloud_routes"].contains(&subject.kind())
            && args.name.as_deref().is_none_or(|name| names.contains(&name))
    };
    let sections: Vec<_> = config.sections.iter().filter(|(subject, _)| is_selected(subject)).collect();
    if sections.is_empty() {
        let name = args.name.as_deref().unwrap_or("NAME");
        return Err(Failure::usage(format!("the config has no [route.{name}] or [cloud_routes.{name}]")));
    }
    let context = Runner::for_command(config).context;
    let listings =
        join_all(sections.iter().map(|(subject, section)| rows(subject, &***section, &context))).await;
    let (mut all, mut exit) = (Vec::new(), Exit::Healthy);
    for ((subject, _), listing) in sections.into_iter().zip(listings) {
        all.extend(listing.unwrap_or_else(|Verdict { message, hint, .. }| {
            exit = Exit::Unknown;
            vec![Row {
                subject,
                route: "-".into(),
                verdict: "unknown".into(),
                evidence: format!("{message}. {hint}"),
            }]
        }));
    }
    let json = || serde_json::to_string_pretty(&serde_json::json!({"routes": all})).map_err(Failure::failed);
    output::print(&if args.json { json()? + "\n" } else { table(&all) })?;
    Ok(exit)
}

async fn rows<'a>(
    subject: &'a Subject,
    section: &dyn Section,
    context: &Context,
) -> Result<Vec<Row<'a>>, Verdict> {
    let kernel = match section.downcast::<CloudRoutes>() {
        Some(config) => {
            let table = Table::new(config.clone(), context);
            let row = |Judged { route, standing, evidence }| Row {
                subject,
                route: route.to_string(),
                verdict: word(standing).into(),
                evidence,
            };
            return Ok(table
                .survey()
                .await
                .map_err(|error| table.check_failed(&error))?
                .into_iter()
                .map(row)
                .collect());
        }
        None => route::list(section.downcast().cloned()).await?,
    };
    let row = |(route, Verdict { reason, message, .. })| {
        let verdict = if reason == Reason::Ok { "ok".into() } else { reason.to_string() };
        Row { subject, route, verdict, evidence: message }
    };
    Ok(kernel.into_iter().map(row).collect())
}

fn word(standing: Standing) -> &'static str {
    match standing {
        Standing::Foreign | Standing::Unjudged => "ignored",
        Standing::Live => "ok",
        Standing::Conflicting => "conflicting",
        Standing::Unknown => "unknown",
        Standing::Stale => "stale",
    }
}

fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        [&row.verdict, &row.subject.to_string(), &row.route, &row.evidence].map(|cell| printable(cell))
    };
    let head = ["VERDICT", "SUBJECT", "ROUTE", "EVIDENCE"].map(String::from);
    let lines: Vec<_> = [head].into_iter().chain(rows.iter().map(cells)).collect();
    // One absurd name must not pad every line.
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(160);
    let [verdicts, subjects, routes] = [0, 1, 2].map(width);
    let line = |[verdict, subject, route, evidence]: &[String; 4]| {
        format!("{verdict:verdicts$}  {subject:subjects$}  {route:routes$}  {evidence}\n")
    };
    lines.iter().map(line).collect()
}
