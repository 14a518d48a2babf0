//! What is true of one subject now.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reason, State};
use crate::config::Subject;

/// One entry of `status --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub subject: Subject,
    pub state: State,
    pub reason: Reason,
    pub since: Timestamp,
    pub message: String,
    pub hint: String,
    /// The subject's lesser faults, worst first.
    #[serde(default)]
    pub others: Vec<Fault>,
    /// Until then, `hostkeel silence` holds back its pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silenced_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub state: State,
    pub reason: Reason,
    pub message: String,
    pub hint: String,
}

impl Condition {
    pub fn no_longer_watched(subject: Subject) -> Self {
        let (message, hint, others) = ("it is no longer watched".into(), String::new(), Vec::new());
        Self {
            subject,
            state: State::Ok,
            reason: Reason::Ok,
            since: Timestamp::now(),
            message,
            hint,
            others,
            silenced_until: None,
        }
    }

    /// The worst fault, then the others. For a healthy subject, one entry that is `Ok`.
    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let Self { state, reason, message, hint, others, .. } = self.clone();
        [Fault { state, reason, message, hint }].into_iter().chain(others)
    }
}

/// A condition whose state or reasons have changed. A subject that leaves the board with a fault changes to `Ok`.
pub struct Change<'a> {
    pub before: Option<&'a Condition>,
    pub now: &'a Condition,
}
