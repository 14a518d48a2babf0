//! Prometheus metrics, by textfile and by HTTP.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use hyper::StatusCode;
use hyper::http::request::Parts;
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge;
use prometheus_client::registry::Registry;
use tokio::time::{sleep, timeout};

use crate::config::{Access, serve};
use crate::duration::SECOND;
use crate::health::{Board, Gauge, Reason, Trouble, Troubles, Verdict};
use crate::host::http_server::{self, Response};
use crate::host::unblock;
use crate::publish;

type Series = Family<Vec<(&'static str, String)>, gauge::Gauge<f64, AtomicU64>>;

const GAUGES: [(Gauge, &str, &str); 6] = [
    (Gauge::TokenExpiry, "token_expiry_timestamp_seconds", "When the published token expires"),
    (Gauge::NewestBackup, "backup_timestamp_seconds", "When the newest backup was written"),
    (Gauge::CertificateExpiry, "certificate_expiry_timestamp_seconds", "When the certificate expires"),
    (
        Gauge::ConsumerTokenExpiry,
        "consumer_token_expiry_timestamp_seconds",
        "When the token that the program holds expires",
    ),
    (Gauge::FreeSpaceRatio, "mount_free_ratio", "The share of the filesystem that is free"),
    (Gauge::StaleRoutes, "stale_routes", "The number of stale routes"),
];

pub async fn run(config: serve::Metrics, runtime_dir: PathBuf, board: Rc<Board>, troubles: &Troubles) {
    let textfile = async {
        if let Some(path) = config.textfile {
            keep_textfile(runtime_dir, path, &board, troubles.entry("metrics textfile")).await;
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
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            render(board, Timestamp::now()),
        ),
        _ => {
            http_server::response(StatusCode::NOT_FOUND, "text/plain", "The metrics are at /metrics\n".into())
        }
    }
}

async fn keep_textfile(runtime_dir: PathBuf, path: PathBuf, board: &Board, trouble: Trouble) {
    let mut changes = board.subscribe();
    loop {
        let (runtime_dir, path, text) = (runtime_dir.clone(), path.clone(), render(board, Timestamp::now()));
        let written =
            unblock(move || publish::ensure(&runtime_dir, &path, text.as_bytes(), Access::own(0o644))).await;
        let hint = "Check that the directory of [metrics] textfile exists, and is writable";
        trouble.set(written.err().map(|error| Verdict::new(Reason::ServeFailed, error.to_string(), hint)));
        sleep(SECOND).await;
        let _ = timeout(29 * SECOND, changes.changed()).await;
    }
}

fn render(board: &Board, now: Timestamp) -> String {
    let mut registry = Registry::with_prefix("hostkeel");
    let mut register = |name: &str, help: &str| {
        let series = Series::default();
        registry.register(name, help, series.clone());
        series
    };
    let conditions = register("condition", "Is 1 for the present state and reason of each subject");
    for condition in board.conditions() {
        let labels = vec![
            ("subject", condition.subject.to_string()),
            ("state", condition.state.to_string()),
            ("reason", condition.reason.to_string()),
        ];
        conditions.get_or_create(&labels).set(1.0);
    }
    let (now, values) = (now.as_second() as f64, board.gauges());
    let fill = |series: Series, gauge: Gauge, convert: &dyn Fn(f64) -> f64| {
        for ((_, subject), value) in values.iter().filter(|((kind, _), _)| *kind == gauge) {
            series.get_or_create(&vec![("subject", subject.to_string())]).set(convert(*value));
        }
    };
    for (gauge, name, help) in GAUGES {
        fill(register(name, help), gauge, &|value| value);
    }
    fill(register("backup_age_seconds", "The age of the newest backup"), Gauge::NewestBackup, &|written| {
        (now - written).max(0.0)
    });
    register("build_info", "Is 1")
        .get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").into())])
        .set(1.0);
    registry.register(
        "heartbeat_timestamp_seconds",
        "When these metrics were made",
        gauge::ConstGauge::new(now),
    );

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Subject;

    #[test]
    fn a_mount_path_stays_text_in_a_label_and_a_backup_ages() {
        let board = Board::new(|_| ());
        board.reporter(Subject::new("mount", r#"/a"b\c"#)).post(Verdict::ok(""));
        board.reporter(Subject::new("backup", "main")).gauge(Gauge::NewestBackup, Some(40.0));
        let text = render(&board, Timestamp::from_second(100).unwrap());
        assert!(
            text.contains(r#"hostkeel_condition{subject="mount:/a\"b\\c",state="ok",reason="Ok"} 1"#),
            "{text}"
        );
        assert!(text.contains(r#"hostkeel_backup_age_seconds{subject="backup:main"} 60"#), "{text}");
    }
}
