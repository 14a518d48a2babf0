//! Which faults may be repaired, and what the rest make of the section.

use std::time::Duration;

use super::config::{Namespaces, Object, ObjectKind};
use super::found::{Found, Id};
use super::look::Seen;
use super::owners::Owners;
use super::source::Sources;
use crate::duration::human;
use crate::health::{Reason, Verdict};
use crate::remote::kubernetes::{MANAGER_PREFIX, manager};
use crate::text::name_some;

/// An object that is missing or wrong.
pub struct Fault<'a> {
    pub id: &'a Id,
    pub found: Option<&'a Found>,
    /// Why it is missing.
    pub cause: Option<&'a str>,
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

impl Fault<'_> {
    pub fn describe(&self, config: &Object) -> String {
        let (kind, id) = (config.kind, self.id);
        let cause = self.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        match self.found {
            Some(found) => format!("the {kind} {id} {}", found.describe_flaws()),
            None if id.namespace.is_empty() => {
                format!("the {kind} {id} is missing from every namespace{cause}")
            }
            None => format!("the {kind} {id} is missing{cause}"),
        }
    }

    /// `delay` is what the backoff says of this object.
    pub fn decide(&self, config: &Object, sources: &Sources, delay: Option<(u32, Duration)>) -> Decision {
        let fixable = self.found.iter().flat_map(|found| &found.flaws).filter(|flaw| flaw.fix.is_some());
        let is_possible = match self.found {
            Some(found) => !found.is_being_deleted && fixable.clone().next().is_some(),
            None => config.why_not_created().is_none(),
        };
        if !is_possible {
            return Decision::Report;
        }
        let refuse = |why, hint| Decision::Refuse(Refusal { why, hint });
        if let Some(error) = &sources.error {
            return refuse(error.clone(), SOURCE_HINT);
        }
        if config.kind == ObjectKind::Secret
            && config.namespaces == Namespaces::Any
            && !config.from_files.is_empty()
        {
            let why = "anyone who makes a Secret of this name, in any namespace, would get the files";
            return refuse(why.into(), "Set `namespace` or `namespace_selector`");
        }
        let (mut writers, own) =
            (fixable.filter_map(|flaw| flaw.writer.as_deref()), manager(&config.cluster.node));
        // The agents cannot tell whose file is right, so the first one to write keeps the field.
        if let Some(node) = writers
            .clone()
            .filter(|writer| *writer != own)
            .find_map(|writer| writer.strip_prefix(MANAGER_PREFIX))
        {
            let hint = "Give all nodes the same files and labels; if that node is gone, remove the key or label from the object";
            return refuse(format!("the agent on {node} wrote that value"), hint);
        }
        let Some((count, left)) = delay else {
            return Decision::Repair;
        };
        let who = match (writers.find(|writer| *writer != own), self.found) {
            (Some(writer), _) => format!(", last by {writer}"),
            (None, Some(Found { last_writer: Some(writer), .. })) => format!(", and {writer} wrote it last"),
            (None, Some(_)) => String::new(),
            (None, None) if self.cause.is_some() => ", last by the garbage collector".into(),
            (None, None) => " by a deletion, whose author only the audit log shows".into(),
        };
        let why = format!("{count} repairs were undone{who}; the next is in {}", human(left));
        refuse(why, "Stop or correct the program that changes the object, or set `repair = false`")
    }
}

const SOURCE_HINT: &str = "Restore the file, or correct `from_files`";

/// One verdict for each kind of fault.
pub fn of_faults(config: &Object, faults: &[(Fault, Option<Refusal>)]) -> Vec<Verdict> {
    let refused: Vec<_> =
        faults.iter().filter_map(|(fault, refusal)| Some((fault, refusal.as_ref()?))).collect();
    let (wrong, missing): (Vec<_>, Vec<_>) =
        faults.iter().map(|(fault, _)| fault).partition(|fault| fault.found.is_some());
    let mut verdicts = Vec::new();
    if let Some((_, first)) = refused.first() {
        let describe = |(fault, refusal): &(&Fault, &Refusal)| {
            format!("{} (not repaired: {})", fault.describe(config), refusal.why)
        };
        verdicts.push(Verdict::new(Reason::RepairFailed, name_some(&refused, describe), first.hint));
    }
    if !missing.is_empty() {
        let hint = match config.why_not_created() {
            _ if missing.iter().any(|fault| fault.cause.is_some()) => {
                "Create it again without that owner, and fix the program that sets the owner".into()
            }
            Some(why) if config.repair => format!("Create it again; `repair` cannot, since {why}"),
            None if !config.repair => "Create it again, or set `repair = true`".into(),
            Some(_) | None => "Create it again".into(),
        };
        verdicts.push(Verdict::new(
            Reason::ObjectMissing,
            name_some(&missing, |fault| fault.describe(config)),
            hint,
        ));
    }
    if !wrong.is_empty() {
        let hint = "Correct it with `kubectl label` or `kubectl edit`, and check the program that makes it";
        verdicts.push(Verdict::new(
            Reason::ObjectWrong,
            name_some(&wrong, |fault| fault.describe(config)),
            hint,
        ));
    }
    verdicts
}

/// What there is to say beside the faults. The last verdict is the one for a healthy section.
pub fn other_verdicts(config: &Object, sources: &Sources, seen: &Seen, owners: &Owners) -> Vec<Verdict> {
    let (kind, mut verdicts) = (config.kind, Vec::new());
    if let Some(error) = &sources.error {
        verdicts.push(Verdict::new(
            Reason::CheckFailed,
            format!("cannot compare with `from_files`: {error}"),
            SOURCE_HINT,
        ));
    }
    if let Namespaces::Selected(selector) = &config.namespaces
        && seen.found.is_empty()
        && seen.missing.is_empty()
    {
        let hint = "Compare `namespace_selector` with `kubectl get namespaces --show-labels`";
        verdicts.push(Verdict::new(Reason::CheckFailed, format!("no namespace matches {selector}"), hint));
    }
    let invalid: Vec<_> =
        seen.found.iter().filter_map(|(id, found)| Some((id, owners.invalid(id, &found.owners)?))).collect();
    if !invalid.is_empty() {
        let message = name_some(&invalid, |(id, why)| {
            format!("the garbage collector may delete the {kind} {id}: {why}")
        });
        let hint =
            "Remove that entry of `ownerReferences` with `kubectl edit`, and fix the program that sets it";
        verdicts.push(Verdict::new(Reason::OwnerInvalid, message, hint));
    }
    let mut right = seen.found.iter().filter(|(_, found)| found.flaws.is_empty());
    let summary = match (right.next(), right.count()) {
        (Some((id, _)), 0) => format!("the {kind} {id} is as it should be"),
        (first, more) => format!("{} {kind}s are as they should be", usize::from(first.is_some()) + more),
    };
    let unchecked = owners.unchecked.as_ref().map(|why| format!("; not all owners were checked: {why}"));
    verdicts.push(Verdict::ok(summary + &unchecked.unwrap_or_default()));
    verdicts
}
