//! What the board knows of each subject's past. It outlives a restart of the agent, but not a reboot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reason, State};
use crate::config::Subject;

pub type History = BTreeMap<Subject, Past>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// The last reason that was not unknown, and since when it has held.
    judged: Option<(Reason, Timestamp)>,
    /// What the subject names was there at some time, so `startup_grace` no longer excuses its absence.
    pub(super) was_seen: bool,
    /// How often the reason has changed, for a counter that shows a fault between two scrapes.
    pub changes: u64,
    /// False until this run of the agent has judged the subject.
    #[serde(skip)]
    is_current: bool,
}

impl Past {
    /// Notes that the reason is now `reason`, and gives the time since when that has been so.
    pub(super) fn change(&mut self, before: Option<Reason>, reason: Reason) -> Timestamp {
        // Many parsers of RFC 3339 stop at microseconds.
        let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
        let resumed = self.judged.filter(|(old, _)| !self.is_current && *old == reason);
        let is_first = self.judged.is_none() && before.is_none_or(|before| before == Reason::Pending);
        if reason != Reason::Pending && resumed.is_none() && !(is_first && reason == Reason::Ok) {
            self.changes += 1;
        }
        let since = resumed.map_or(now, |(_, since)| since);
        if reason.state() != State::Unknown {
            (self.judged, self.is_current) = (Some((reason, since)), true);
        }
        since
    }
}
