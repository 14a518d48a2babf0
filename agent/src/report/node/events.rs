//! An Event about this Node for each change of a condition.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::shorten;
use crate::config::Subject;
use crate::health::{Condition, Reason, State};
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
    /// The subjects that were last reported with a fault.
    faulty: BTreeMap<Subject, (Reason, State)>,
    queue: VecDeque<Value>,
}

impl Events {
    /// A healthy subject's first verdict is no change.
    pub fn note(&mut self, node: &str, Condition { subject, worst, .. }: Condition) {
        let crate::health::Fault { state, reason, message, .. } = worst;
        let is_change = match reason {
            Reason::Ok => self.faulty.remove(&subject).is_some(),
            _ => {
                reason.is_paged()
                    && self.faulty.insert(subject.clone(), (reason, state)) != Some((reason, state))
            }
        };
        if is_change {
            self.add(node, reason, &format!("{subject} ({state}): {message}"));
        }
    }

    fn add(&mut self, node: &str, reason: Reason, message: &str) {
        if self.queue.len() == MAX_QUEUED {
            self.queue.pop_front();
        }
        let now = Timestamp::now();
        // With a name of our own, an Event that is sent twice is stored once.
        let name = format!("hostkeel.{:x}{:08x}", now.as_nanosecond(), fastrand::u32(..));
        self.queue.push_back(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            // `kubectl describe node` finds Events whose uid is the Node's name.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
            "type": if reason == Reason::Ok { "Normal" } else { "Warning" },
            "reason": reason,
            "message": shorten(message),
            "source": {"component": "hostkeel", "host": node},
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
            "count": 1,
        }));
    }
}

pub async fn send(api: &Api, node: &str, events: &RefCell<Events>) -> Result<(), Error> {
    let (query, manager) = (EVENTS.all().in_namespace(NAMESPACE), manager(node));
    let round: Vec<_> = events.borrow().queue.iter().take(MAX_PER_ROUND).cloned().collect();
    for body in round {
        match api.create(&query, Write { manager: &manager, body: &body, secrets: &[] }).await {
            Err(error) if error.status() == Some(409) => {}
            created => created?,
        }
        events.borrow_mut().queue.pop_front_if(|first| *first == body);
    }
    Ok(())
}
