//! `[object.NAME]`: Secrets and ConfigMaps that must exist, and their repair.

mod causes;
pub mod config;
mod found;
mod judge;
mod look;
mod owners;
pub mod public;
mod repair;
mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use causes::Causes;
use config::Object;
use found::Id;
use judge::{Decision, Judge, Refusal};
use look::Seen;
use owners::Owners;
use repair::Backoff;
use source::Sources;
use tokio::time::Instant;

use super::{CannotLook, Context, Mode, Now, Schedule, Watcher, kubernetes};
use crate::act::pause;
use crate::duration::SECOND;
use crate::health::{Fault, Findings, Reason};
use crate::remote::Error;
use crate::remote::kubernetes::Api;
use crate::text::printable;

/// What earlier looks and repairs have shown.
#[derive(Default)]
struct Known {
    owners: Owners,
    causes: Causes,
    backoff: Backoff,
    /// The repairs that were last tried in vain.
    failures: BTreeMap<Id, Refusal>,
}

struct ObjectWatcher {
    config: Arc<Object>,
    context: Rc<Context>,
    subject: String,
    last_seen: Rc<Seen>,
    known: Known,
}

impl ObjectWatcher {
    fn new(config: Object, context: Rc<Context>, name: &str) -> Self {
        let subject = format!("object:{name}");
        Self { config: config.into(), context, subject, last_seen: Rc::default(), known: Known::default() }
    }

    fn judge_of<'a>(&'a self, seen: &'a Seen) -> Judge<'a> {
        Judge { config: &self.config, seen, known: &self.known }
    }

    async fn may_write(&self) -> bool {
        self.config.repair
            && self.context.mode == Mode::Run
            && matches!(pause::current(&self.context.store).await, Ok(None))
    }

    /// Writes one object and reads it back.
    async fn repair(&mut self, api: &Api, seen: &Seen, id: &Id) -> Result<(), Error> {
        let judge = self.judge_of(seen);
        let what = judge.describe(id);
        let written = match seen.found.get(id) {
            Some(found) => repair::correct(api, &self.config, &seen.sources, id, found).await,
            None => repair::create(api, &self.config, &seen.sources, id, &judge.shape(id)).await,
        };
        match written {
            // Another agent or a controller was quicker.
            Err(error) if error.status() == Some(409) => return Ok(()),
            written => written?,
        }
        self.known.backoff.record(id, Instant::now());
        let found = look::read_one(api, &self.config, &seen.sources, id).await;
        let is_right = matches!(&found, Ok(Some(found)) if found.flaws.iter().all(|flaw| flaw.fix.is_none()));
        let outcome = if is_right {
            "repaired, and read back"
        } else {
            "repaired, but it did not read back as written"
        };
        tracing::warn!(subject = self.subject, "{}", printable(&format!("{outcome}: {what}")));
        match found? {
            Some(_) if is_right => Ok(()),
            Some(_) | None => {
                Err(Error::Failed("the write was accepted, but it did not read back as written".into()))
            }
        }
    }
}

impl Watcher for ObjectWatcher {
    type Seen = Rc<Seen>;

    fn schedule(&self) -> Schedule {
        let every = self.config.every.max(kubernetes::min_interval(self.last_seen.listed));
        Schedule { min_gap: (every / 10).min(SECOND), ..Schedule::every(every) }
    }

    async fn look(&mut self) -> Result<Rc<Seen>, CannotLook> {
        let protected = self.context.protected.borrow().clone();
        let sources = Sources::read(&self.config, protected).await;
        let api = self.config.cluster.api().await.map_err(kubernetes::cannot_look)?;
        let seen = look::look(&api, &self.config, sources, &self.last_seen).await;
        let mut seen = seen.map_err(kubernetes::cannot_look)?;
        let Known { owners, causes, backoff, failures } = &mut self.known;
        causes.note(&self.config, &self.last_seen, owners, &seen);
        causes.search_events(&api, &self.config).await;
        owners.look_up(&api, &seen).await;
        backoff.advance_to(Instant::now());
        failures.retain(|id, _| seen.is_faulty(id));
        seen.may_write = self.may_write().await;
        self.last_seen = Rc::new(seen);
        Ok(self.last_seen.clone())
    }

    fn judge(&self, seen: &Rc<Seen>, now: &Now) -> Findings {
        self.judge_of(seen).findings(now)
    }

    async fn act(&mut self, seen: &Rc<Seen>, faults: &[Fault]) -> bool {
        let faults = faults.iter().filter(|fault| fault.reason != Reason::OwnerInvalid);
        let lasting = BTreeSet::from_iter(faults.map(|fault| &fault.key));
        let judge = self.judge_of(seen);
        let is_due =
            |id: &&Id| lasting.contains(&id.to_string()) && matches!(judge.decide(id), Decision::Repair);
        let due = Vec::from_iter(seen.faulty().filter(is_due));
        if due.is_empty() || !seen.may_write || seen.sources.is_changing {
            return false;
        }
        let mut api = self.config.cluster.api().await;
        let mut has_changed = false;
        for id in due {
            if !self.may_write().await {
                break;
            }
            let result = match &api {
                Ok(api) => self.repair(api, seen, id).await,
                Err(error) => Err(error.clone()),
            };
            let had_failed = self.known.failures.remove(id).is_some();
            has_changed |= result.is_ok() || !had_failed;
            if let Err(error) = result {
                let failure = Refusal { why: error.to_string(), hint: repair_hint(&error) };
                self.known.failures.insert(id.clone(), failure);
                // Any other failure is not about this one object, so the rest are not tried.
                if !matches!(error.status(), Some(400 | 403 | 404 | 413 | 422)) {
                    api = Err(error);
                }
            }
        }
        has_changed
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
