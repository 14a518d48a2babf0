//! The condition HostkeelProblem.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::shorten;
use crate::health::{Board, Condition, Reason, State};
use crate::remote::Error;
use crate::remote::kubernetes::node::{NODE_STATUS, NODES, Node};
use crate::remote::kubernetes::{Api, Write, manager};

pub const TYPE: &str = "HostkeelProblem";

/// The kinds whose failures are this node's own. A remediator may replace a VM because of one.
const OWN_KINDS: [&str; 7] = ["token", "mount", "file", "cert", "route", "consumer", "etcd"];

pub async fn update(api: &Api, name: &str, board: &Board) -> Result<(), Error> {
    let node: Node = api.get(&NODES.all(), name).await?;
    let (old, now) = (node.condition(TYPE), format!("{:.0}", Timestamp::now()));
    let mut condition =
        judge(&board.conditions(), old.filter(|old| old.status == "True").map(|old| &*old.message));
    if old.is_none_or(|old| condition["status"] != old.status) {
        condition["lastTransitionTime"] = json!(now);
    }
    condition["lastHeartbeatTime"] = json!(now);
    patch(api, name, condition).await
}

pub async fn remove(api: &Api, name: &str) -> Result<(), Error> {
    patch(api, name, json!({"type": TYPE, "$patch": "delete"})).await
}

async fn patch(api: &Api, name: &str, condition: Value) -> Result<(), Error> {
    let body = json!({"status": {"conditions": [condition]}});
    api.patch(&NODE_STATUS.all(), name, Write { manager: &manager(name), body: &body, secrets: &[] }).await
}

/// `old_failures` is the Node's message, if it is marked now. A field that is left out keeps its value.
fn judge(conditions: &[Condition], old_failures: Option<&str>) -> Value {
    let own = conditions.iter().filter(|condition| OWN_KINDS.contains(&condition.subject.kind()));
    // An alarm holds for all members of etcd, and replacing one does not end it.
    let failure = |condition: &Condition| {
        let fault = condition.faults().find(|fault| {
            fault.state == State::Fail && fault.reason != Reason::Alarm && !fault.cluster_wide
        })?;
        Some((fault.reason, format!("{}: {}", condition.subject, fault.message)))
    };
    let (reasons, messages): (Vec<_>, Vec<_>) = own.clone().filter_map(failure).unzip();
    if let Some(worst) = reasons.iter().min() {
        return json!({"type": TYPE, "status": "True", "reason": worst, "message": shorten(&messages.join("; "))});
    }
    // After a start, or while the failed check cannot run, the agent does not know whether the fault is over.
    let may_still_fail = |condition: &Condition, old: &str| {
        condition.reason == Reason::Pending
            || condition.state == State::Unknown && old.contains(&format!("{}: ", condition.subject))
    };
    if old_failures.is_some_and(|old| own.clone().any(|condition| may_still_fail(condition, old))) {
        return json!({"type": TYPE, "status": "True"});
    }
    let others = own.filter(|condition| condition.state != State::Ok);
    let others = others.map(|condition| format!("; {} is {}", condition.subject, condition.reason));
    let message = format!("none of this node's own checks fails{}", String::from_iter(others));
    json!({"type": TYPE, "status": "False", "reason": "NoProblem", "message": shorten(&message)})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Subject;
    use crate::health::Verdict;

    #[test]
    fn only_a_failure_of_this_node_marks_it() {
        for (kind, reason, was_true, expected) in [
            ("mount", Reason::ReadOnly, false, "True"),
            ("etcd", Reason::Unhealthy, false, "True"),
            ("etcd", Reason::Alarm, false, "False"),
            ("mount", Reason::LowSpace, true, "False"),
            ("mount", Reason::Pending, true, "True"),
            ("mount", Reason::Pending, false, "False"),
            ("mount", Reason::CheckFailed, true, "True"),
            ("route", Reason::CheckFailed, true, "False"),
            ("backup", Reason::Pending, true, "False"),
            ("backup", Reason::Stale, false, "False"),
            ("cloud_routes", Reason::StaleRoute, false, "False"),
            ("attachments", Reason::MultiAttach, false, "False"),
            ("reach", Reason::Refused, false, "False"),
        ] {
            let board = Board::new(|_| ());
            board.reporter(Subject::new(kind, "a")).post(Verdict::new(reason, "", ""));
            assert_eq!(
                judge(&board.conditions(), was_true.then_some("mount:a: it hangs"))["status"],
                expected,
                "{kind} {reason}"
            );
        }
    }
}
