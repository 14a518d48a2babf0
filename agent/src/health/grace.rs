//! Tells a fault that has lasted from one that may yet pass.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// Remembers since when each fault has been seen without a break.
pub struct Grace<Fault> {
    period: Duration,
    since: BTreeMap<Fault, Instant>,
}

impl<Fault: Ord> Grace<Fault> {
    pub fn new(period: Duration) -> Self {
        Self { period, since: BTreeMap::new() }
    }

    /// Notes the faults that are there now, and forgets all others.
    pub fn observe(&mut self, faults: impl IntoIterator<Item = Fault>, now: Instant) {
        let since = |fault: Fault| {
            let since = self.since.get(&fault).copied().unwrap_or(now);
            (fault, since)
        };
        self.since = faults.into_iter().map(since).collect();
    }

    pub fn has_outlasted(&self, fault: &Fault, now: Instant) -> bool {
        self.since.get(fault).is_some_and(|&since| since + self.period <= now)
    }

    /// When the next fault that is still within its grace will have outlasted it.
    pub fn next_end(&self, now: Instant) -> Option<Instant> {
        self.since.values().map(|&since| since + self.period).filter(|&end| end > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::SECOND;

    #[test]
    fn each_fault_has_its_own_grace_and_a_break_starts_it_again() {
        let at = {
            let start = Instant::now();
            move |seconds: u32| start + seconds * SECOND
        };
        let mut grace = Grace::new(5 * SECOND);
        grace.observe(["a"], at(0));
        grace.observe(["a", "b"], at(3));
        assert!(grace.has_outlasted(&"a", at(5)) && !grace.has_outlasted(&"b", at(5)));
        assert_eq!(grace.next_end(at(5)), Some(at(8)));
        grace.observe(["b"], at(6));
        grace.observe(["a", "b"], at(7));
        assert!(!grace.has_outlasted(&"a", at(8)) && grace.has_outlasted(&"b", at(8)));
    }
}
