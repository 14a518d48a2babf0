//! Which objects may be repaired, and what the rest make of the section.

use std::time::Duration;

use super::Known;
use super::config::{Namespaces, Object, ObjectKind};
use super::found::{Found, Id, Shape};
use super::look::Seen;
use super::source::{self, QUIET_TIME};
use crate::duration::human;
use crate::health::{Fault, Findings, Reason, State};
use crate::remote::kubernetes::{MANAGER_PREFIX, manager};
use crate::watch::Now;

/// Lets a controller fill a new namespace, or delete an object and create it again.
const GRACE: Duration = Duration::from_secs(5);

pub struct Judge<'a> {
    pub config: &'a Object,
    pub seen: &'a Seen,
    pub(super) known: &'a Known,
}

pub enum Decision {
    Report,
    Repair,
    Refuse(Refusal),
}

/// Why an object is not repaired, although the section asks for that.
#[derive(Clone)]
pub struct Refusal {
    pub why: String,
    pub hint: &'static str,
}

impl Judge<'_> {
    pub fn findings(&self, now: &Now) -> Findings {
        let Self { config, seen, known } = self;
        let grace = GRACE.min(config.every);
        let mut findings = Findings::new(self.summary()).with(self.other_faults());
        findings.is_partial = seen.sources.error.is_some();
        for id in seen.faulty() {
            let refusal = match self.decide(id) {
                Decision::Refuse(refusal) => Some(refusal),
                Decision::Repair if seen.may_write => {
                    let failure = known.failures.get(id).cloned();
                    // A fault that is about to be repaired pages nobody, unless its source never stops changing.
                    if failure.is_none() {
                        findings.hold_for(grace + 3 * QUIET_TIME);
                    }
                    failure
                }
                Decision::Repair | Decision::Report => None,
            };
            // No controller is waited for once the garbage collector is known to be the cause.
            let grace = if known.causes.of(id).is_some() { Duration::ZERO } else { grace };
            findings.faults.push(self.fault(id, refusal).with_key(id).after_grace(grace).listed_together());
        }
        // A missing object that comes back wrong, under a name or in a namespace of its own, is no recovery.
        let has_failed = now.standing.iter().any(|fault| fault.state == State::Fail);
        if has_failed && seen.are_all_new && seen.right().next().is_none() {
            findings.hold_for(grace);
        }
        if seen.sources.is_changing {
            findings.look_within(QUIET_TIME);
        }
        findings.faults = findings.faults.into_iter().map(Fault::cluster_wide).collect();
        findings
    }

    pub fn describe(&self, id: &Id) -> String {
        let kind = self.config.kind;
        let cause = self.known.causes.of(id).map(|cause| format!(": {cause}")).unwrap_or_default();
        match self.seen.found.get(id) {
            Some(found) => format!("the {kind} {id} {}", found.describe_flaws()),
            None if id.namespace.is_empty() => {
                format!("the {kind} {id} is missing from every namespace{cause}")
            }
            None => format!("the {kind} {id} is missing{cause}"),
        }
    }

    fn fault(&self, id: &Id, refusal: Option<Refusal>) -> Fault {
        let message = self.describe(id);
        if let Some(Refusal { why, hint }) = refusal {
            return Fault::new(Reason::RepairFailed, format!("{message} (not repaired: {why})"), hint);
        }
        if self.seen.found.contains_key(id) {
            let hint =
                "Correct it with `kubectl label` or `kubectl edit`, and check the program that makes it";
            return Fault::new(Reason::ObjectWrong, message, hint);
        }
        let hint = match self.config.why_not_created() {
            _ if self.known.causes.of(id).is_some() => {
                "Create it again without that owner, and fix the program that sets the owner"
            }
            None if !self.config.repair => "Create it again, or set `repair = true`",
            Some(_) | None => "Create it again",
        };
        Fault::new(Reason::ObjectMissing, message, hint)
    }

    /// What a missing object must be made like: itself as it was last seen, or else its like in another namespace.
    pub fn shape(&self, id: &Id) -> Shape {
        let mut shape = self.known.causes.last_shape(id).cloned().unwrap_or_default();
        let others = self.seen.found.values().filter_map(|found| found.shape.as_ref()?.secret_type.as_ref());
        let agreed = others.clone().next().filter(|&first| others.clone().all(|other| other == first));
        shape.secret_type = shape.secret_type.or(self.config.secret_type.clone()).or(agreed.cloned());
        shape
    }

    pub fn decide(&self, id: &Id) -> Decision {
        let found = self.seen.found.get(id);
        let has_no_fix =
            |found: &Found| found.is_being_deleted || found.flaws.iter().all(|flaw| flaw.fix.is_none());
        if !self.config.repair || found.is_some_and(has_no_fix) {
            return Decision::Report;
        }
        let refusal = self.refuse_content().or_else(|| match found {
            Some(found) => self.refuse_correction(found),
            None => self.refuse_creation(id),
        });
        refusal.or_else(|| self.refuse_fight(id, found)).map_or(Decision::Repair, Decision::Refuse)
    }

    fn refuse_content(&self) -> Option<Refusal> {
        let Object { kind, namespaces, from_files, .. } = self.config;
        if *kind == ObjectKind::Secret && *namespaces == Namespaces::Any && !from_files.is_empty() {
            let why = "anyone who makes a Secret of this name, in any namespace, would get the files";
            return Some(Refusal { why: why.into(), hint: "Set `namespace` or `namespace_selector`" });
        }
        self.seen.sources.refusal()
    }

    fn refuse_creation(&self, id: &Id) -> Option<Refusal> {
        let shape = self.shape(id);
        let (why, hint) = if let Some(why) = self.config.why_not_created() {
            (why.into(), "Create it again by hand")
        } else if let Some(key) = shape.other_key {
            let hint = "Create it again by hand, or add that key to `from_files`";
            (format!("it had the key {key}, which `from_files` does not give"), hint)
        } else if self.config.kind == ObjectKind::Secret && shape.secret_type.is_none() {
            ("its type is not known, and cannot be changed later".into(), "Set `type`, such as \"Opaque\"")
        } else {
            return None;
        };
        Some(Refusal { why, hint })
    }

    fn refuse_correction(&self, found: &Found) -> Option<Refusal> {
        if let Some(refusal) = found.flaws.iter().find_map(|flaw| flaw.refusal.clone()) {
            return Some(refusal);
        }
        // The agents cannot tell whose file is right, so the first one to write keeps the field.
        let node = self.other_writers(found).find_map(|writer| writer.strip_prefix(MANAGER_PREFIX))?;
        let hint = "Give all nodes the same files and labels; if that node is gone, remove the key or label from the object";
        Some(Refusal { why: format!("the agent on {node} wrote that value"), hint })
    }

    fn refuse_fight(&self, id: &Id, found: Option<&Found>) -> Option<Refusal> {
        let (count, left) = self.known.backoff.delay(id)?;
        let who = match (found.and_then(|found| self.other_writers(found).next()), found) {
            (Some(writer), _) => format!(", last by {writer}"),
            (None, Some(Found { last_writer: Some(writer), .. })) => format!(", and {writer} wrote it last"),
            (None, Some(_)) => String::new(),
            (None, None) if self.known.causes.of(id).is_some() => ", last by the garbage collector".into(),
            (None, None) => " by a deletion, whose author only the audit log shows".into(),
        };
        let why = format!("{count} repairs were undone{who}; the next is in {}", human(left));
        Some(Refusal {
            why,
            hint: "Stop or correct the program that changes the object, or set `repair = false`",
        })
    }

    /// The programs, but for this agent, that set the values which a repair would replace.
    fn other_writers<'a>(&self, found: &'a Found) -> impl Iterator<Item = &'a str> + use<'a> {
        let own = manager(&self.config.cluster.node);
        let fixable = found.flaws.iter().filter(|flaw| flaw.fix.is_some());
        fixable.filter_map(|flaw| flaw.writer.as_deref()).filter(move |writer| *writer != own)
    }

    fn other_faults(&self) -> Vec<Fault> {
        let Self { config, seen, known } = self;
        let mut faults = Vec::new();
        if let Some(error) = &seen.sources.error {
            let message = format!("cannot compare with `from_files`: {error}");
            faults.push(Fault::new(Reason::CheckFailed, message, source::HINT));
        }
        if let Namespaces::Selected(selector) = &config.namespaces
            && seen.found.is_empty()
            && seen.missing.is_empty()
        {
            let hint = "Compare `namespace_selector` with `kubectl get namespaces --show-labels`";
            faults.push(Fault::new(Reason::CheckFailed, format!("no namespace matches {selector}"), hint));
        }
        for (id, found) in &seen.found {
            let Some(why) = known.owners.invalid(id, &found.owners) else { continue };
            let message = format!("the garbage collector may delete the {} {id}: {why}", config.kind);
            let hint = "Remove that entry of `ownerReferences` with `kubectl edit`, and fix the program that sets it";
            faults.push(Fault::new(Reason::OwnerInvalid, message, hint).with_key(id).listed_together());
        }
        faults
    }

    /// Empty if no object is right. The driver then names the faults that are within their grace.
    fn summary(&self) -> String {
        let kind = self.config.kind;
        let mut right = self.seen.right();
        let summary = match (right.next(), right.count()) {
            (None, _) => return String::new(),
            (Some(id), 0) => format!("the {kind} {id} is as it should be"),
            (Some(_), more) => format!("{} {kind}s are as they should be", more + 1),
        };
        let unchecked = self.known.owners.unchecked.as_ref();
        summary + &unchecked.map(|why| format!("; not all owners were checked: {why}")).unwrap_or_default()
    }
}
