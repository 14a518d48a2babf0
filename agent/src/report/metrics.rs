//! Prometheus metrics, by textfile and by HTTP.

use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use anyhow::ensure;
use hyper::StatusCode;
use hyper::http::request::Parts;
use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge;
use prometheus_client::registry::Registry;
use tokio::time::{sleep, timeout};

use crate::config::{Access, Metrics};
use crate::duration::SECOND;
use crate::health::{Board, Fault, Gauge, Labels, Reason, Trouble, Troubles};
use crate::host::blocking::unblock_on;
use crate::host::http_server::{self, Response};
use crate::host::publish::{self, Protected};
use crate::input;
use crate::watch::Context;

type Series = Family<Labels, gauge::Gauge<f64, AtomicU64>>;

const CONDITION: (&str, &str) = ("condition", "Is 1 for the present state and reason of each subject");
const FAULT: (&str, &str) =
    ("fault", "Is 1 for each fault of each subject, with its state, reason, key and cause");
const HEARTBEAT: (&str, &str) = ("heartbeat_timestamp_seconds", "When these metrics were made");
const BUILD_INFO: (&str, &str) = ("build_info", "Is 1, with the version as a label");
const BACKUP_AGE: (&str, &str) = ("backup_age_seconds", "The age of the newest backup");
const SILENCED: (&str, &str) = ("silenced", "Is 1 while `hostkeel silence` holds back the subject's pages");
const CHANGES_HELP: &str = "How often the subject's reason has changed";

pub async fn run(config: Metrics, context: &Context, board: Rc<Board>, troubles: &Troubles) {
    let textfile = async {
        if let Some(path) = config.textfile {
            keep_textfile(context, &path.0, &board, troubles.entry("metrics textfile")).await;
        }
    };
    let http = async {
        if let Some(address) = config.listen {
            let board = board.clone();
            http_server::serve(address, troubles.entry("metrics server"), move |request| {
                answer(request, &board)
            })
            .await;
        }
    };
    tokio::join!(textfile, http);
}

fn answer(request: &Parts, board: &Board) -> Response {
    match request.uri.path() {
        "/metrics" => http_server::response(
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            render(board, Timestamp::now()),
        ),
        _ => {
            http_server::response(StatusCode::NOT_FOUND, "text/plain", "The metrics are at /metrics\n".into())
        }
    }
}

async fn keep_textfile(context: &Context, path: &Path, board: &Board, trouble: Trouble) {
    let mut changes = board.subscribe();
    loop {
        let (runtime_dir, protected) = (context.runtime_dir.clone(), context.protected.borrow().clone());
        let (own_path, text) = (path.to_owned(), render(board, Timestamp::now()));
        let write = move || {
            may_replace(&own_path, &protected)
                .map_err(|why| anyhow::anyhow!("{} is not written: {why}", own_path.display()))?;
            anyhow::Ok(publish::ensure(&runtime_dir, &own_path, text.as_bytes(), Access::own(0o644))?)
        };
        let written = unblock_on("textfile".into(), path, write).await;
        let hint = "Check that [metrics] textfile names a .prom file in a writable directory";
        trouble.set(written.err().map(|error| Fault::new(Reason::ServeFailed, error.to_string(), hint)));
        sleep(SECOND).await;
        let _ = timeout(29 * SECOND, changes.changed()).await;
    }
}

fn may_replace(path: &Path, protected: &Protected) -> anyhow::Result<()> {
    protected.allow_write(path)?;
    let is_ours = |text: Vec<u8>| text.is_empty() || text.starts_with(b"# HELP hostkeel_");
    let is_free = path.extension().is_some_and(|end| end == "prom")
        || input::read(path, 16 << 20).map_or_else(|error| error.is_absent(), is_ours);
    ensure!(is_free, "it holds something other than the agent's metrics");
    Ok(())
}

/// The name and the help text of every metric, as Prometheus reads them.
#[cfg(feature = "reference")]
pub fn descriptions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let gauges = Gauge::ALL.iter().map(|&(_, name, help)| (name, help));
    [CONDITION, FAULT, ("condition_changes_total", CHANGES_HELP), SILENCED, HEARTBEAT, BUILD_INFO, BACKUP_AGE]
        .into_iter()
        .chain(gauges)
}

fn render(board: &Board, now: Timestamp) -> String {
    let mut registry = Registry::with_prefix("hostkeel");
    let mut register = |(name, help): (&str, &str)| {
        let series = Series::default();
        registry.register(name, help, series.clone());
        series
    };
    let conditions = register(CONDITION);
    let faults = register(FAULT);
    let silenced = register(SILENCED);
    for condition in board.conditions() {
        if condition.silenced_until.is_some() {
            silenced.get_or_create(&vec![("subject", condition.subject.to_string())]).set(1.0);
        }
        let labels = vec![
            ("subject", condition.subject.to_string()),
            ("state", condition.state.to_string()),
            ("reason", condition.reason.to_string()),
        ];
        conditions.get_or_create(&labels).set(1.0);
        for fault in condition.faults() {
            let labels = vec![
                ("subject", condition.subject.to_string()),
                ("state", fault.state.to_string()),
                ("reason", fault.reason.to_string()),
                ("key", fault.key.clone()),
                ("caused_by", fault.caused_by.as_ref().map(ToString::to_string).unwrap_or_default()),
            ];
            faults.get_or_create(&labels).set(1.0);
        }
    }
    let (now, values) = (now.as_second() as f64, board.gauges());
    let fill = |series: Series, gauge: Gauge, convert: &dyn Fn(f64) -> f64| {
        for ((subject, _), all) in values.iter().filter(|((_, kind), _)| *kind == gauge) {
            for (labels, value) in all {
                let labels = [&[("subject", subject.to_string())], &labels[..]].concat();
                series.get_or_create(&labels).set(convert(*value));
            }
        }
    };
    for &(gauge, name, help) in Gauge::ALL {
        fill(register((name, help)), gauge, &|value| value);
    }
    fill(register(BACKUP_AGE), Gauge::NewestBackup, &|written| (now - written).max(0.0));
    register(BUILD_INFO).get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").into())]).set(1.0);
    registry.register(HEARTBEAT.0, HEARTBEAT.1, gauge::ConstGauge::new(now));
    let changes = Family::<Labels, Counter>::default();
    for (subject, past) in board.history.borrow().iter().filter(|(subject, _)| board.has(subject)) {
        changes.get_or_create(&vec![("subject", subject.to_string())]).inc_by(past.changes);
    }
    registry.register("condition_changes", CHANGES_HELP, changes);

    let mut text = String::new();
    // Not OpenMetrics, whose counters node_exporter reads without their type and help.
    prometheus_text::encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Subject;
    use crate::health::Findings;

    #[test]
    fn a_mount_path_stays_text_in_a_label_and_a_backup_ages() {
        let board = Board::new(|_| ());
        board.reporter(Subject::new("mount", r#"/a"b\c"#)).post(Findings::default());
        let mut findings =
            Findings::from(Fault::new(Reason::Stale, "", ""))
                .with([Fault::new(Reason::Corrupt, "", "").with_key("b")]);
        findings.figure(Gauge::NewestBackup, 40.0);
        board.reporter(Subject::new("backup", "main")).post_with_figures(findings);
        let text = render(&board, Timestamp::from_second(100).unwrap());
        assert!(
            text.contains(r#"hostkeel_condition{subject="mount:/a\"b\\c",state="ok",reason="Ok"} 1"#),
            "{text}"
        );
        assert!(text.contains(r#"hostkeel_backup_age_seconds{subject="backup:main"} 60"#), "{text}");
        for fault in
            [r#"reason="Stale",key="",caused_by=""} 1"#, r#"reason="Corrupt",key="b",caused_by=""} 1"#]
        {
            assert!(
                text.contains(&format!(r#"hostkeel_fault{{subject="backup:main",state="fail",{fault}"#)),
                "{text}"
            );
        }
    }
}
