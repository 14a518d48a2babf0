//! An Event about this Node for each fault that begins or ends.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::shorten;
use crate::config::Subject;
use crate::health::{Condition, Fault, Reason};
use crate::remote::Error;
use crate::remote::kubernetes::meta::EVENTS;
use crate::remote::kubernetes::{Api, Write, manager};

/// While the API server is down, the oldest are dropped.
const MAX_QUEUED: usize = 200;

/// The rest wait for the next round, so that a flood does not hold up the condition.
const MAX_PER_ROUND: usize = 25;

/// Where the kubelet puts a Node's Events too.
const NAMESPACE: &str = "default";

#[derive(Default)]
pub struct Events {
    /// The faults that were reported, and whose end was not.
    open: BTreeMap<Subject, Vec<Fault>>,
    queue: VecDeque<Event>,
}

#[derive(Clone, PartialEq)]
struct Event {
    /// With a name of our own, an Event that is sent twice is stored once.
    name: String,
    time: Timestamp,
    reason: Reason,
    message: String,
}

impl Events {
    /// A healthy subject's first condition is no change.
    pub fn note(&mut self, condition: &Condition) {
        let subject = &condition.subject;
        let before = self.open.remove(subject).unwrap_or_default();
        let mut open = Vec::from_iter(condition.faults().filter(|fault| fault.reason.is_paged()).cloned());
        for fault in &open {
            if !before.iter().any(|old| old.is_same(fault) && old.state == fault.state) {
                self.add(fault.reason, &format!("{subject} ({}): {}", fault.state, fault.message));
            }
        }
        let unlisted = Vec::from_iter(before.into_iter().filter(|old| condition.find(old).is_none()));
        if condition.is_partial {
            open.extend(unlisted);
        } else if condition.reason == Reason::Ok && !unlisted.is_empty() {
            self.add(Reason::Ok, &format!("{subject} (ok): {}", condition.message));
        } else {
            for Fault { reason, message, .. } in unlisted {
                self.add(
                    Reason::Ok,
                    &format!("{subject} ({}): {reason} is over, which was: {message}", condition.state),
                );
            }
        }
        if !open.is_empty() {
            self.open.insert(subject.clone(), open);
        }
    }

    fn add(&mut self, reason: Reason, message: &str) {
        if self.queue.len() == MAX_QUEUED {
            self.queue.pop_front();
        }
        let time = Timestamp::now();
        let name = format!("hostkeel.{:x}{:08x}", time.as_nanosecond(), fastrand::u32(..));
        self.queue.push_back(Event { name, time, reason, message: shorten(message).into() });
    }
}

impl Event {
    fn to_json(&self, node: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": self.name},
            // `kubectl describe node` finds Events whose uid is the Node's name.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
            "type": if self.reason == Reason::Ok { "Normal" } else { "Warning" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "hostkeel", "host": node},
            "firstTimestamp": format!("{:.0}", self.time),
            "lastTimestamp": format!("{:.0}", self.time),
            "count": 1,
        })
    }
}

pub async fn send(api: &Api, node: &str, events: &RefCell<Events>) -> Result<(), Error> {
    let (query, manager) = (EVENTS.all().in_namespace(NAMESPACE), manager(node));
    let round: Vec<_> = events.borrow().queue.iter().take(MAX_PER_ROUND).cloned().collect();
    for event in round {
        match api.create(&query, Write { manager: &manager, body: &event.to_json(node), secrets: &[] }).await
        {
            Err(error) if error.status() == Some(409) => {}
            created => created?,
        }
        events.borrow_mut().queue.pop_front_if(|first| *first == event);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Reason::{CertExpired, CheckFailed, Pending};

    #[test]
    fn each_fault_begins_and_ends_by_itself() {
        let mut events = Events::default();
        for (faults, expected) in [
            (&[(Pending, "")][..], &[][..]),
            (&[(Reason::Ok, "fine")], &[]),
            (&[(CertExpired, "a")], &["cert:c (fail): a"]),
            (&[(CertExpired, "a"), (CertExpired, "b")], &["cert:c (fail): b"]),
            (&[(CertExpired, "b")], &["cert:c (fail): CertExpired is over, which was: a"]),
            (&[(CheckFailed, "hung")], &["cert:c (unknown): hung"]),
            (&[(CertExpired, "b")], &["cert:c (fail): CheckFailed is over, which was: hung"]),
            (&[(Reason::Ok, "fine")], &["cert:c (ok): fine"]),
            (&[(Reason::Ok, "fine")], &[]),
        ] {
            let mut faults = faults.iter().map(|&(reason, key)| Fault::new(reason, key, "").with_key(key));
            let mut condition = Condition::new(Subject::new("cert", "c"), faults.next().unwrap());
            condition.others = faults.collect();
            condition.is_partial = matches!(condition.reason, CheckFailed | Pending);
            events.note(&condition);
            assert_eq!(Vec::from_iter(events.queue.drain(..).map(|event| event.message)), expected);
        }
    }
}
