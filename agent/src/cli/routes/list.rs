//! `hostkeel routes list`

use futures_util::future::join_all;
use serde::Serialize;

use crate::cli::{Exit, Failure, Outcome, output};
use crate::config::Subject;
use crate::daemon::Runner;
use crate::health::{Fault, Reason};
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
    for ((subject, _), (rows, failure)) in sections.into_iter().zip(listings) {
        all.extend(rows);
        if let Some(Fault { message, hint, .. }) = failure {
            exit = Exit::Unknown;
            all.push(Row {
                subject,
                route: "-".into(),
                verdict: "unknown".into(),
                evidence: format!("{message}. {hint}"),
            });
        }
    }
    let json = || serde_json::to_string_pretty(&serde_json::json!({"routes": all})).map_err(Failure::failed);
    output::print(&if args.json { json()? + "\n" } else { table(&all) })?;
    Ok(exit)
}

/// The rows, and why they are not all.
async fn rows<'a>(
    subject: &'a Subject,
    section: &dyn Section,
    context: &Context,
) -> (Vec<Row<'a>>, Option<Fault>) {
    let row =
        |route: String, verdict: &str, evidence| Row { subject, route, verdict: verdict.into(), evidence };
    if let Some(config) = section.downcast::<CloudRoutes>() {
        let table = Table::new(config.clone(), context);
        let survey = match table.survey().await {
            Ok(survey) => survey,
            Err(error) => return (Vec::new(), Some(table.check_failed(&error))),
        };
        let routes = survey.routes.into_iter();
        let routes = routes
            .map(|Judged { route, standing, evidence }| row(route.to_string(), word(standing), evidence));
        let missing = survey
            .missing
            .iter()
            .map(|missing| row(missing.prefix.to_string(), "missing", missing.to_string()));
        return (routes.chain(missing).collect(), survey.nodes_failure);
    }
    let (routes, failure) = route::list(section).await.unwrap_or_else(|failure| (Vec::new(), Some(failure)));
    let kernel_row = |(route, Fault { reason, message, .. })| {
        row(route, &if reason == Reason::Ok { "ok".into() } else { reason.to_string() }, message)
    };
    (routes.into_iter().map(kernel_row).collect(), failure)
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
