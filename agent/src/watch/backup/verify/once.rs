//! Verifying now and to the end, for `check` and `backup verify`.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::results::{Checked, Look, Results, Search};
use super::stream::Reader;
use super::{Expected, Finding};
use crate::health::{Fault, Findings};
use crate::remote::objects::Object;
use crate::remote::quote;
use crate::watch::Context;
use crate::watch::backup::config::Backup;
use crate::watch::backup::judge;
use crate::watch::backup::snapshot::{self, Contents};
use crate::watch::backup::source::Source;

pub struct Report {
    /// Worst first.
    pub faults: Vec<Fault>,
    /// The message where there is no fault.
    pub summary: String,
    /// The backup that was read, if there is one.
    pub backup: Option<String>,
    pub contents: Option<Contents>,
    /// That backup or an earlier one.
    pub newest_good: Option<String>,
}

impl Report {
    fn new(backup: &str, finding: &Finding, Findings { mut faults, summary, .. }: Findings) -> Self {
        faults.sort_by_key(|fault| fault.reason);
        let summary = format!("{} {summary}", quote(backup, &[]));
        let newest_good = faults.is_empty().then(|| backup.into());
        let contents = if let Finding::Whole(contents) = finding { Some(contents.clone()) } else { None };
        Self { faults, summary, backup: Some(backup.into()), contents, newest_good }
    }

    fn without_backup(fault: Fault) -> Self {
        Self { faults: vec![fault], summary: String::new(), backup: None, contents: None, newest_good: None }
    }
}

/// Tells whether a local database is whole, such as etcd's own `member/snap/db`. It needs no hash.
pub async fn read_file(path: &Path) -> Result<Contents, snapshot::Error> {
    Reader { keys: None, is_paced: true }.file(path, false).await
}

pub async fn verify_file(path: &Path, expected: &Expected) -> Report {
    let finding = Reader { keys: expected.keys().cloned(), is_paced: false }.file(path, false).await.into();
    let name = path.display().to_string();
    Report::new(&name, &finding, expected.judge(&name, &finding))
}

/// Uses no stored result, and stores none.
pub async fn verify_store(config: &Backup, expected: &Expected, context: &Context) -> Report {
    let source = Source::new(config, context);
    let snapshots = match source.list(config.pattern.as_ref(), None).await {
        Ok(tally) if tally.newest().is_some() => tally.snapshots(),
        Ok(tally) => return Report::without_backup(judge::no_backups(&config.location, &tally)),
        Err(error) => return Report::without_backup(judge::cannot_list(&config.location, &error)),
    };
    let mut results = Results::default();
    let mut look =
        Look { snapshots: &snapshots, verified: None, expected, every: Duration::MAX, now: Timestamp::now() };
    if !snapshots.is_empty() {
        complete(&mut results, &source, look).await;
    }
    look.now = Timestamp::now();
    let (Some(latest), Some(findings)) = (&results.latest, results.judge(look)) else {
        return Report::without_backup(judge::no_snapshot(&config.location));
    };
    let mut report = Report::new(&latest.name, &latest.finding, findings);
    if let Some(Search::Found(object)) = results.search(look) {
        report.newest_good = Some(object.name.clone());
    }
    report
}

/// Reads the newest backup unless its result is known, and then searches if it is bad.
pub(super) async fn complete(results: &mut Results, source: &Source, look: Look<'_>) {
    let reader = Reader { keys: look.expected.keys().cloned(), is_paced: false };
    if results.is_due(look, true) {
        results.record(check(source, &look.snapshots[0], reader.clone()).await, true);
    }
    for _ in look.snapshots {
        let Some(Search::Next(object)) = results.search(Look { now: Timestamp::now(), ..look }) else {
            break;
        };
        results.record(check(source, object, reader.clone()).await, false);
    }
}

pub(super) async fn check(source: &Source, object: &Object, reader: Reader) -> Checked {
    let keys = reader.keys.as_ref().map(|keys| keys.fingerprint.clone());
    Checked::new(object, keys, source.verify(object, reader).await, Timestamp::now())
}
