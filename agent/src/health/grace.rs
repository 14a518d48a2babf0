//! Tells a fault that has lasted from one that may yet pass.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// Remembers since when each fault has been seen without a break.
pub struct Grace<Fault> {
    period: Duration,
    since: BTreeMap<Fault, Instant>,
    first_look: Option<Instant>,
    last_look: Option<Instant>,
}

impl<Fault: Ord> Grace<Fault> {
    pub fn new(period: Duration) -> Self {
        Self { period, since: BTreeMap::new(), first_look: None, last_look: None }
    }

    /// Notes the faults that are there now, and forgets all others.
    pub fn observe(&mut self, faults: impl IntoIterator<Item = Fault>, now: Instant) {
        let since = |fault: Fault| {
            let since = self.since.get(&fault).copied().unwrap_or(now);
            (fault, since)
        };
        self.since = faults.into_iter().map(since).collect();
        self.first_look.get_or_insert(now);
        self.last_look = Some(now);
    }

    /// For a look that failed. A fault that has not lasted yet starts again, since it may have had no chance to pass.
    pub fn interrupt(&mut self) {
        let (period, last_look) = (self.period, self.last_look);
        self.since.retain(|_, since| last_look.is_some_and(|last_look| *since + period <= last_look));
        self.first_look = None;
    }

    /// Whether a fault of the first look is still within its grace. It may be an old one, so `ok` would be a guess.
    pub fn is_undecided(&self, now: Instant) -> bool {
        self.since.values().any(|&since| Some(since) == self.first_look && since + self.period > now)
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.since.keys()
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
    fn an_interruption_restarts_only_the_faults_that_had_not_lasted() {
        let (start, mut grace) = (Instant::now(), Grace::new(5 * SECOND));
        grace.observe(["old"], start);
        assert!(grace.is_undecided(start));
        grace.observe(["old", "new"], start + 5 * SECOND);
        assert!(!grace.is_undecided(start + 5 * SECOND));
        grace.interrupt();
        let later = start + 60 * SECOND;
        grace.observe(["old", "new"], later);
        assert!(
            grace.has_outlasted(&"old", later)
                && !grace.has_outlasted(&"new", later)
                && grace.is_undecided(later)
        );
    }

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
