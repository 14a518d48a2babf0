//! What the board knows of each subject's past. It outlives a restart of the agent, but not a reboot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Condition, Fault, Reason, State};
use crate::config::Subject;

pub type History = BTreeMap<Subject, Past>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// The last reason that was not unknown, and since when it has held.
    judged: Option<(Reason, Timestamp)>,
    /// The reason, the key and the start of each fault that stood then.
    #[serde(default)]
    faults: Vec<(Reason, String, Timestamp)>,
    /// What the subject names was there at some time, so `startup_grace` no longer excuses its absence.
    pub(super) was_seen: bool,
    /// How often the reason has changed, for a counter that shows a fault between two scrapes.
    pub changes: u64,
    /// False until this run of the agent has judged the subject.
    #[serde(skip)]
    is_current: bool,
}

impl Past {
    /// When `fault` began, if it stood when the last run of the agent ended.
    pub(super) fn resumed(&self, fault: &Fault) -> Option<Timestamp> {
        let listed = self.faults.iter().find(|(reason, key, _)| *reason == fault.reason && *key == fault.key);
        let worst = self.judged.filter(|(reason, _)| self.faults.is_empty() && *reason == fault.reason);
        listed.map(|(.., since)| *since).or(worst.map(|(_, since)| since)).filter(|_| !self.is_current)
    }

    pub(super) fn note(&mut self, before: Option<Reason>, now: &Condition) {
        let is_first = self.judged.is_none() && before.is_none_or(|before| before == Reason::Pending);
        let is_news = now.reason != Reason::Pending && !(is_first && now.reason == Reason::Ok);
        if before != Some(now.reason) && is_news && self.resumed(now).is_none() {
            self.changes += 1;
        }
        if now.state != State::Unknown {
            self.judged = Some((now.reason, now.since));
            self.faults = now.faults().map(|fault| (fault.reason, fault.key.clone(), fault.since)).collect();
            self.is_current = true;
        }
    }
}
