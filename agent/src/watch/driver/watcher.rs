//! What a watcher must do, and what the driver gives it.

use std::time::Duration;

use jiff::Timestamp;

use crate::duration::MINUTE;
use crate::health::{Fault, Findings, Reason};
use crate::host::clock::Uptime;

/// A watcher looks and judges. It owns no timer and posts nothing.
///
/// It is dropped, at any await, when its section changes or the agent stops.
pub trait Watcher {
    type Seen;

    /// The driver asks before and after each look.
    fn schedule(&self) -> Schedule;

    /// Does the I/O, and notes what later looks need to know. It changes nothing outside the agent.
    async fn look(&mut self) -> Result<Self::Seen, CannotLook>;

    /// Pure, so that each fault is a table row in a test.
    fn judge(&self, seen: &Self::Seen, now: &Now) -> Findings;

    /// Changes the world, where the config allows it. `faults` have outlasted their grace, and are posted unless the
    /// findings were held. `true` asks for a new look at once. `hostkeel check` never calls this.
    async fn act(&mut self, _seen: &Self::Seen, _faults: &[Fault]) -> bool {
        false
    }

    /// Resolves on an event that calls for a look, such as a changed file or a new token. Must be cancel-safe.
    async fn changed(&mut self) {
        std::future::pending().await
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The longest time between two looks.
    pub every: Duration,
    /// The least time from the end of a look to one that an event or `act` asks for.
    pub min_gap: Duration,
    /// A look that takes longer is reported as CheckFailed, and goes on.
    pub stuck_after: Duration,
}

impl Schedule {
    pub const fn every(every: Duration) -> Self {
        Self { every, min_gap: Duration::ZERO, stuck_after: MINUTE.saturating_mul(5) }
    }
}

/// A look that saw nothing. The driver posts the fault, and tries again after a gap that grows.
#[derive(Debug)]
pub struct CannotLook {
    pub fault: Box<Fault>,
    /// The server has asked for this rest. Not even an operator's command cuts it short.
    pub retry_after: Option<Duration>,
}

impl From<Fault> for CannotLook {
    fn from(fault: Fault) -> Self {
        Self { fault: Box::new(fault), retry_after: None }
    }
}

/// All that a judge may know beside what was seen.
#[derive(Clone, Debug, Default)]
pub struct Now {
    pub wall: Timestamp,
    pub uptime: Uptime,
    /// The subject's faults as they were last posted.
    pub standing: Vec<Fault>,
}

impl Now {
    pub fn stands(&self, reason: Reason) -> bool {
        self.standing.iter().any(|fault| fault.reason == reason)
    }
}
