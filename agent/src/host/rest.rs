//! Bounds the cost of a storm of events, without holding up the first few.

use std::time::Duration;

use tokio::time::Instant;

/// The rest that a loop owes for its work. Idle time pays it off.
pub struct Debt {
    /// This much may be owed before any is taken.
    credit: Duration,
    paid_at: Instant,
}

impl Debt {
    pub fn new(credit: Duration) -> Self {
        Self { credit, paid_at: Instant::now() }
    }

    pub fn add(&mut self, rest: Duration) {
        self.paid_at = self.paid_at.max(Instant::now()) + rest;
    }

    /// The rest to take before any more work.
    pub fn due(&self) -> Duration {
        self.paid_at.saturating_duration_since(Instant::now() + self.credit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::{HOUR, SECOND};

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_a_storm_is_paced_and_calm_saves_up_no_more_than_the_credit() {
        let mut debt = Debt::new(2 * SECOND);
        for _ in 0..2 {
            let mut rests = Vec::new();
            for _ in 0..5 {
                debt.add(SECOND);
                rests.push(debt.due().as_secs());
                tokio::time::advance(debt.due()).await;
            }
            assert_eq!(rests, [0, 0, 1, 1, 1]);
            tokio::time::advance(HOUR).await;
        }
    }
}
