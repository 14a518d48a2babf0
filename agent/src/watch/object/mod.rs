//! `[object.NAME]`: Secrets and ConfigMaps that must exist, and their repair.

mod causes;
pub mod config;
mod found;
mod judge;
mod look;
mod owners;
mod repair;
mod source;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use causes::Causes;
use config::Object;
use found::Id;
use judge::{Decision, Fault, Refusal};
use look::Seen;
use owners::Owners;
use repair::Backoff;
use source::Sources;
use tokio::time::{Instant, sleep_until};

use super::kubernetes;
use super::{Context, OldWatcher};
use crate::act::pause;
use crate::health::{Grace, Reporter, Verdict};
use crate::remote::Error;
use crate::remote::kubernetes::Api;
use crate::text::name_some;
use crate::text::printable;

/// Lets a controller fill a new namespace, or delete an object and create it again.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct ObjectWatcher {
    config: Object,
    context: Rc<Context>,
    sources: Sources,
    seen: Seen,
    owners: Owners,
    causes: Causes,
    grace: Grace<Id>,
    /// Bounds how long a source that keeps changing can hide a fault.
    source_grace: Grace<()>,
    backoff: Backoff,
    /// What `examine` has left for `act` to repair.
    due: Vec<Id>,
    next_look: Instant,
}

impl ObjectWatcher {
    fn new(config: Object, context: Rc<Context>) -> Self {
        Self {
            grace: Grace::new(context.grace(GRACE.min(config.every))),
            config,
            context,
            sources: Sources::default(),
            seen: Seen::default(),
            owners: Owners::default(),
            causes: Causes::default(),
            source_grace: Grace::new(3 * source::QUIET_TIME),
            backoff: Backoff::default(),
            due: Vec::new(),
            next_look: Instant::now(),
        }
    }

    /// Tells whether it has worked. If not, it has posted why.
    async fn look(&mut self, reporter: &Reporter) -> bool {
        let result = self.read().await;
        let now = Instant::now();
        match &result {
            Ok(()) => {
                self.grace.observe(self.faults().map(|fault| fault.id.clone()).collect::<Vec<_>>(), now)
            }
            Err(error) => {
                self.grace.interrupt();
                reporter.post(kubernetes::check_failed(error));
            }
        }
        let regular = now + self.config.every.max(kubernetes::min_interval(self.seen.listed));
        let settled = self.sources.is_changing.then(|| now + source::QUIET_TIME);
        self.next_look = self.grace.next_end(now).into_iter().chain(settled).fold(regular, Instant::min);
        result.is_ok()
    }

    async fn read(&mut self) -> Result<(), Error> {
        self.sources = Sources::read(&self.config).await;
        let api = self.config.cluster.api().await?;
        let seen = look::look(&api, &self.config, &self.sources, &self.seen).await?;
        self.causes.note(&self.config, &self.seen, &self.owners, &seen);
        self.seen = seen;
        self.causes.search_events(&api, &self.config).await;
        self.owners.look_up(&api, &self.seen).await;
        Ok(())
    }

    fn faults(&self) -> impl Iterator<Item = Fault<'_>> {
        let wrong = self.seen.found.iter().filter(|(_, found)| !found.flaws.is_empty());
        let ids = self.seen.missing.iter().chain(wrong.map(|(id, _)| id));
        ids.map(|id| self.fault(id))
    }

    fn fault<'a>(&'a self, id: &'a Id) -> Fault<'a> {
        Fault { id, found: self.seen.found.get(id), cause: self.causes.of(id) }
    }

    /// No controller is waited for once the garbage collector is known to be the cause.
    fn is_lasting(&self, fault: &Fault, now: Instant) -> bool {
        fault.cause.is_some() || self.grace.has_outlasted(fault.id, now)
    }

    fn decide(&self, fault: &Fault, now: Instant) -> Decision {
        if self.config.repair {
            fault.decide(&self.config, &self.sources, self.backoff.delay(fault.id, now))
        } else {
            Decision::Report
        }
    }

    /// `failures` are the repairs that have just been tried in vain.
    fn verdict(&self, failures: &BTreeMap<Id, Refusal>) -> Option<Verdict> {
        let now = Instant::now();
        let (lasting, young): (Vec<_>, Vec<_>) = self.faults().partition(|fault| self.is_lasting(fault, now));
        if lasting.is_empty() && self.grace.is_undecided(now) {
            let faults = name_some(&young, |fault| fault.describe(&self.config));
            return Some(Verdict::pending(format!("within the grace: {faults}")));
        }
        // Nothing is known to be right or wrong yet, so the condition stays.
        let are_all_young = self.seen.found.len() + self.seen.missing.len() == young.len();
        if !young.is_empty() && are_all_young {
            return None;
        }
        let with_refusal = |fault| match self.decide(&fault, now) {
            Decision::Refuse(refusal) => (fault, Some(refusal)),
            Decision::Report | Decision::Repair => {
                let failure = failures.get(fault.id).cloned();
                (fault, failure)
            }
        };
        let faults = judge::of_faults(&self.config, &Vec::from_iter(lasting.into_iter().map(with_refusal)));
        Verdict::worst(faults.into_iter().chain(judge::other_verdicts(
            &self.config,
            &self.sources,
            &self.seen,
            &self.owners,
        )))
    }

    fn post(&self, reporter: &Reporter, failures: &BTreeMap<Id, Refusal>) {
        if let Some(verdict) = self.verdict(failures) {
            reporter.post(verdict);
        }
    }

    /// Writes one object and reads it back.
    async fn repair(&mut self, api: &Api, id: &Id, subject: &str) -> Result<(), Error> {
        let fault = self.fault(id);
        let what = fault.describe(&self.config);
        match repair::write(api, &self.config, &self.sources, id, fault.found).await {
            // Another agent or a controller was quicker.
            Err(error) if error.status() == Some(409) => return Ok(()),
            written => written?,
        }
        self.backoff.record(id, Instant::now());
        let found = look::read_one(api, &self.config, &self.sources, id).await;
        let is_right = matches!(&found, Ok(Some(found)) if found.flaws.iter().all(|flaw| flaw.fix.is_none()));
        let outcome = if is_right {
            "repaired, and read back"
        } else {
            "repaired, but it did not read back as written"
        };
        tracing::warn!(subject, "{}", printable(&format!("{outcome}: {what}")));
        match found? {
            Some(_) if is_right => Ok(()),
            Some(_) | None => {
                Err(Error::Failed("the write was accepted, but it did not read back as written".into()))
            }
        }
    }
}

impl OldWatcher for ObjectWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        if !self.look(reporter).await {
            return;
        }
        let now = Instant::now();
        self.backoff.forget_old(now);
        let is_due = |fault: &Fault| {
            self.is_lasting(fault, now) && matches!(self.decide(fault, now), Decision::Repair)
        };
        let due: Vec<_> = self.faults().filter(is_due).map(|fault| fault.id.clone()).collect();
        let may_repair = !due.is_empty() && matches!(pause::current(&self.context.store).await, Ok(None));
        let waits_for_source = may_repair && self.sources.is_changing;
        self.source_grace.observe(waits_for_source.then_some(()), now);
        // A fault that is about to be repaired pages nobody.
        if may_repair && !self.source_grace.has_outlasted(&(), now) {
            self.due = if waits_for_source { Vec::new() } else { due };
            return;
        }
        self.post(reporter, &BTreeMap::new());
    }

    async fn check(&mut self, reporter: &Reporter) {
        if self.look(reporter).await {
            self.post(reporter, &BTreeMap::new());
        }
    }

    async fn act(&mut self, reporter: &Reporter) {
        let (due, mut failures) = (std::mem::take(&mut self.due), BTreeMap::new());
        if due.is_empty() {
            return;
        }
        let (mut api, subject) = (self.config.cluster.api().await, reporter.subject().to_string());
        for id in due {
            if !matches!(pause::current(&self.context.store).await, Ok(None)) {
                break;
            }
            let result = match &api {
                Ok(api) => self.repair(api, &id, &subject).await,
                Err(error) => Err(error.clone()),
            };
            if let Err(error) = result {
                failures.insert(id, Refusal { why: error.to_string(), hint: repair_hint(&error) });
                // Any other failure is not about this one object, so the rest are not tried.
                if !matches!(error.status(), Some(400 | 403 | 404 | 413 | 422)) {
                    api = Err(error);
                }
            }
        }
        if self.look(reporter).await {
            self.post(reporter, &failures);
        }
    }

    async fn wait(&mut self) {
        sleep_until(self.next_look).await;
    }
}

fn repair_hint(error: &Error) -> &'static str {
    match error.status() {
        Some(403) => {
            "Grant that right, or set `repair = false`; the controller manager's kubeconfig does not have it"
        }
        Some(400 | 404 | 413 | 422) => "Fix what the message names, or correct the object by hand",
        Some(_) | None => kubernetes::hint(error),
    }
}
