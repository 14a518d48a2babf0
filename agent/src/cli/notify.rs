//! `hostkeel notify test`

use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{Exit, Failure, Outcome, output};
use crate::config::{Paging, Subject};
use crate::duration;
use crate::health::{Fault, Reason};
use crate::host::store::Store;
use crate::report::pages::{Alert, Notice, OriginSource, Recovery, Sender};
use crate::text::printable;
use crate::watch::Config;
use crate::watch::notify::{Format, Notify};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a test page and its recovery, and print what the receiver answers
    Test {
        /// The [notify] section [default: all]
        name: Option<String>,
        /// The time from the page to its recovery
        #[arg(long = "for", value_name = "D", value_parser = duration::parse, default_value = "5s")]
        lasts: Duration,
    },
}

pub async fn run(Args { command: Command::Test { name, lasts } }: Args, config: &Config) -> Outcome {
    let sections = match &name {
        Some(name) => vec![(name.as_str(), config.get::<Notify>(name).map_err(Failure::usage)?)],
        None => config.all().collect(),
    };
    if sections.is_empty() {
        return Err(Failure::usage("the config has no [notify.NAME], so nobody would be paged"));
    }
    let origin = OriginSource::new(config, None).get(&Store::new(config)).await;
    let tests = sections.into_iter().map(|(name, section)| {
        let fault = Fault::new(
            Reason::TestPage,
            "this is a test, sent by `hostkeel notify test`",
            "Nothing needs doing",
        );
        let fault = Fault { since: Timestamp::now(), ..fault };
        let alert = Alert::new(Subject::new("notify", name), fault, origin.clone());
        test(Sender::new(section.clone()), alert, lasts, &config.paging)
    });
    let outcomes: Result<Vec<bool>, Failure> = join_all(tests).await.into_iter().collect();
    Ok(if outcomes?.contains(&false) { Exit::Failed } else { Exit::Healthy })
}

/// Says whether the receiver took both the page and its recovery.
async fn test(sender: Sender, alert: Alert, lasts: Duration, rules: &Paging) -> Result<bool, Failure> {
    // Sending fails for the same reason.
    let _ = sender.caller.read_files().await;
    let mut notice = Notice { alert, recovery: None, replaces: None, standing: Vec::new() };
    if !send(&sender, "page", &notice, rules).await? {
        return Ok(false);
    }
    let note = match sender.format {
        Format::Alertmanager => {
            Some("Alertmanager passes the page on only if `--for` outlasts its group_wait")
        }
        Format::Teams => Some("a workflow accepts any request, so look for the card in its channel"),
        Format::Json | Format::PagerDuty => None,
    };
    if let Some(note) = note {
        output::print(&format!("{}: {note}\n", notice.alert.subject))?;
    }
    // An interrupted test must not leave its page open.
    tokio::select! {
        () = sleep(lasts) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    notice.recovery =
        Some(Recovery { at: Timestamp::now(), message: "the test is over".into(), is_healthy: true });
    send(&sender, "recovery", &notice, rules).await
}

async fn send(sender: &Sender, what: &str, notice: &Notice, rules: &Paging) -> Result<bool, Failure> {
    let (is_taken, words) = match sender.send(notice, rules).await {
        Ok(answer) => {
            let body =
                sender.caller.endpoint().map(|endpoint| endpoint.quote(&answer.body)).unwrap_or_default();
            match answer.check() {
                Ok(()) => (true, format!("the receiver answers {} {body}", answer.status)),
                Err(failure) => (false, format!("{} {body}", failure.message)),
            }
        }
        Err(failure) => (false, failure.message),
    };
    let outcome = if is_taken { "was taken" } else { "was NOT taken" };
    let line = format!("{}: the {what} {outcome}: {}", notice.alert.subject, words.trim_end());
    output::print(&(printable(&line) + "\n")).map(|()| is_taken)
}
