//! `[cert.NAME]`: warns before certificates expire, and when a renewed one is not in use.

pub mod config;
pub(super) mod expiry;
mod loaded;
mod look;
mod paths;
mod renewal;
pub(super) mod used;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use config::Cert;
use futures_util::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use loaded::{History, Holder};
use look::Inventory;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Context, Mode, OldWatcher};
use crate::duration::{SECOND, human};
use crate::health::{Reason, Reporter, Verdict};
use crate::host::changes::Subscription;
use crate::host::{process, settle};
use crate::remote::Error;
use crate::text::name_some;

/// A busy directory costs one check in this time.
const MIN_GAP: Duration = Duration::from_millis(500);

/// The time between checks while something is wrong whose recovery may cause no file event.
const RETRY_INTERVAL: Duration = SECOND.saturating_mul(30);

pub(super) struct CertWatcher {
    config: Cert,
    context: Rc<Context>,
    files: BTreeSet<PathBuf>,
    watched: Option<(Vec<PathBuf>, Subscription)>,
    /// Absent until it is first needed.
    history: Option<History>,
    holders: Vec<Holder>,
    last_check: Instant,
    pause: Duration,
}

impl CertWatcher {
    pub fn new(config: Cert, context: Rc<Context>) -> Self {
        Self {
            pause: config.every,
            config,
            context,
            files: BTreeSet::new(),
            watched: None,
            history: None,
            holders: Vec::new(),
            last_check: Instant::now(),
        }
    }

    async fn read_files(&mut self) -> Inventory {
        let (paths, known) = (self.config.paths.clone(), self.files.clone());
        let inventory = settle::repeat(move || {
            let inventory = Inventory::read(&paths, &known);
            let is_settled = inventory.is_settled();
            (inventory, is_settled)
        })
        .await;
        self.files.clone_from(&inventory.files);
        let names: Vec<_> = inventory.files.union(&inventory.watched).cloned().collect();
        if self.watched.as_ref().is_none_or(|(watched, _)| *watched != names) {
            self.watched = Some((names.clone(), self.context.changes.watch(names)));
        }
        inventory
    }

    async fn find_holders(&mut self, name: &str, inventory: &Inventory) -> std::io::Result<Vec<Holder>> {
        if inventory.embedded.is_empty() {
            return Ok(Vec::new());
        }
        let (store, file) = (&self.context.store, format!("cert-{name}"));
        let before = match &self.history {
            Some(history) => history.clone(),
            // Without the stored dates, the files' own times still show a renewal.
            None => store.load(&file).await.ok().flatten().unwrap_or_default(),
        };
        let history = self.history.insert(before.clone());
        history.update(&inventory.embedded, !inventory.problems.is_empty(), Timestamp::now());
        if self.context.mode == Mode::Run
            && *history != before
            && let Err(error) = store.save(&file, history).await
        {
            tracing::warn!("cert:{name}: cannot store the certificates' dates: {error}");
        }
        Ok(history.holders(&inventory.embedded, &process::with_flags(loaded::FLAGS).await?))
    }
}

fn judge_problems(problems: &[Error]) -> Option<Verdict> {
    let verdict = Verdict::new(
        Reason::SourceMissing,
        name_some(problems, Error::to_string),
        "Restore the file, or correct `paths`",
    );
    let are_absent = problems.iter().all(|problem| matches!(problem, Error::Absent(_)));
    (!problems.is_empty()).then(|| if are_absent { verdict.may_yet_arrive() } else { verdict })
}

fn healthy(inventory: &Inventory, now: Timestamp) -> Verdict {
    let all = &inventory.certificates;
    let count = BTreeSet::from_iter(all.iter().map(|found| found.certificate.fingerprint)).len();
    let Some(first) = all.iter().min_by_key(|found| found.certificate.ends) else {
        return Verdict::ok("the kubeconfigs hold no certificate");
    };
    let name = first.file.file_name().unwrap_or_default().display();
    let left = human(now.duration_until(first.certificate.ends).unsigned_abs());
    Verdict::ok(match count {
        1 => format!("{name} expires in {left}"),
        _ => format!("{count} certificates; {name} expires first, in {left}"),
    })
}

impl OldWatcher for CertWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let inventory = self.read_files().await;
        let mut faults = Vec::from_iter(judge_problems(&inventory.problems));
        self.holders =
            self.find_holders(reporter.subject().name(), &inventory).await.unwrap_or_else(|error| {
                let message = format!("cannot tell which programs use the kubeconfigs: {error}");
                faults.push(Verdict::new(
                    Reason::CheckFailed,
                    message,
                    "Look for a hung process in `journalctl -k`",
                ));
                Vec::new()
            });
        let (now, warn_before) = (Timestamp::now(), self.config.warn_before);
        faults.extend(loaded::judge(&self.holders, now));
        let retry = (!faults.is_empty()).then_some(RETRY_INTERVAL);
        faults.extend(expiry::judge(&inventory.certificates, warn_before, now));
        expiry::report(reporter, &inventory.certificates);
        reporter.post(Verdict::worst(faults).unwrap_or_else(|| healthy(&inventory, now)));

        let old_ends = self.holders.iter().filter_map(|holder| Some(holder.certificate.as_ref()?.ends));
        let times = old_ends.chain(expiry::next_change(&inventory.certificates, warn_before, now));
        let gaps = times.filter_map(|time| now.duration_until(time).try_into().ok());
        self.pause =
            gaps.map(|gap: Duration| gap + SECOND).chain(retry).fold(self.config.every, Duration::min);
        self.last_check = Instant::now();
    }

    async fn wait(&mut self) {
        let mut ends: FuturesUnordered<_> =
            self.holders.iter().map(|holder| holder.process.ended()).collect();
        let file_changed = async {
            sleep_until(self.last_check + MIN_GAP).await;
            self.watched.as_ref()?.1.changed().await;
            Some(())
        };
        tokio::select! {
            () = sleep(self.pause) => {}
            Some(()) = file_changed => {}
            Some(()) = ends.next() => {}
        }
    }
}
