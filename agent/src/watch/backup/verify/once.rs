//! Verifying now and to the end, for `check` and `backup verify`.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::memory::{Checked, Look, Memory, Search};
use super::stream::Reader;
use super::{Expected, Finding, Source};
use crate::health::{Reason, Verdict};
use crate::remote::objects::Object;
use crate::remote::quote;
use crate::watch::Context;
use crate::watch::backup::config::Backup;
use crate::watch::backup::judge;
use crate::watch::backup::snapshot::Contents;
use crate::watch::backup::tally::Tally;

pub struct Report {
    pub verdict: Verdict,
    /// The backup that was read, if there is one.
    pub backup: Option<String>,
    pub contents: Option<Contents>,
    /// That backup or an earlier one.
    pub newest_good: Option<String>,
}

impl Report {
    fn new(backup: &str, finding: &Finding, mut verdict: Verdict) -> Self {
        let is_good = verdict.reason == Reason::Ok;
        if is_good {
            verdict.message = format!("{} {}", quote(backup, &[]), verdict.message);
        }
        let contents = if let Finding::Whole(contents) = finding { Some(contents.clone()) } else { None };
        Self { verdict, backup: Some(backup.into()), contents, newest_good: is_good.then(|| backup.into()) }
    }

    fn without_backup(verdict: Verdict) -> Self {
        Self { verdict, backup: None, contents: None, newest_good: None }
    }
}

pub async fn verify_file(path: &Path, expected: &Expected) -> Report {
    let finding = Reader { keys: expected.keys().cloned(), is_paced: false }.file(path, false).await.into();
    let name = path.display().to_string();
    Report::new(&name, &finding, expected.judge(&name, &finding))
}

/// Uses no stored result, and stores none.
pub async fn verify_store(config: &Backup, expected: &Expected, context: &Context) -> Report {
    let source = Source::new(config, context);
    let seen = source.call(async |store| Tally::of(store, config.pattern.as_ref()).await).await;
    let snapshots = match &seen {
        Ok(tally) if tally.newest().is_some() => tally.snapshots(),
        _ => return Report::without_backup(judge::judge(config, &seen, Timestamp::now())),
    };
    let mut memory = Memory::default();
    let mut look = Look { snapshots: &snapshots, expected, every: Duration::MAX, now: Timestamp::now() };
    if !snapshots.is_empty() {
        complete(&mut memory, &source, look).await;
    }
    look.now = Timestamp::now();
    let (Some(latest), Some(verdict)) = (&memory.latest, memory.judge(look)) else {
        return Report::without_backup(judge::no_snapshot(&config.location));
    };
    let mut report = Report::new(&latest.name, &latest.finding, verdict);
    if let Some(Search::Found(object)) = memory.search(look) {
        report.newest_good = Some(object.name.clone());
    }
    report
}

/// Reads the newest backup unless its result is known, and then searches if it is bad.
pub(super) async fn complete(memory: &mut Memory, source: &Source, look: Look<'_>) {
    let reader = Reader { keys: look.expected.keys().cloned(), is_paced: false };
    if memory.is_due(look, true) {
        memory.record(check(source, &look.snapshots[0], reader.clone()).await, true);
    }
    for _ in look.snapshots {
        let Some(Search::Next(object)) = memory.search(Look { now: Timestamp::now(), ..look }) else { break };
        memory.record(check(source, object, reader.clone()).await, false);
    }
}

pub(super) async fn check(source: &Source, object: &Object, reader: Reader) -> Checked {
    let keys = reader.keys.as_ref().map(|keys| keys.fingerprint.clone());
    Checked::new(object, keys, source.verify(object, reader).await, Timestamp::now())
}
