//! States, and what a judge gives.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::Reason;

/// In order from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Warn,
    Unknown,
    Fail,
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        })
    }
}

/// What a judge makes of what was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: Reason,
    /// What is so, and its cause.
    pub message: String,
    /// The operator's next step.
    pub hint: String,
    /// Lesser faults of the same subject, worst first.
    pub others: Vec<Verdict>,
    pub(super) may_yet_arrive: bool,
}

impl Verdict {
    pub fn new(reason: Reason, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason, message: message.into(), hint: hint.into(), others: Vec::new(), may_yet_arrive: false }
    }

    /// The worst of these, with the other faults kept beside it. Of two with one reason, the first wins.
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut all: Vec<_> = verdicts.into_iter().flat_map(Self::flatten).collect();
        all.sort_by_key(|verdict| verdict.reason);
        let mut all = all.into_iter();
        let worst = all.next()?;
        Some(Self { others: all.filter(|other| other.reason != Reason::Ok).collect(), ..worst })
    }

    /// This verdict, then the others.
    pub fn flatten(mut self) -> impl Iterator<Item = Self> {
        let others = std::mem::take(&mut self.others);
        [self].into_iter().chain(others)
    }

    pub fn ok(message: impl Into<String>) -> Self {
        Self::new(Reason::Ok, message, "")
    }

    pub fn pending(message: impl Into<String>) -> Self {
        Self::new(Reason::Pending, message, "")
    }

    /// Marks the fault as an absent mount or file, which is only Pending during `startup_grace`.
    pub fn may_yet_arrive(self) -> Self {
        Self { may_yet_arrive: true, ..self }
    }
}
