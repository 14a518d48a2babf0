//! Bounds the cost of a burst of events, without holding up the first few.

use std::time::Duration;

use tokio::time::Instant;

pub struct RateLimiter {
    /// Work that costs this much in all may be done without a delay.
    burst: Duration,
    busy_until: Instant,
}

impl RateLimiter {
    pub fn new(burst: Duration) -> Self {
        Self { burst, busy_until: Instant::now() }
    }

    /// Notes work that may be done once for each `cost`.
    pub fn add(&mut self, cost: Duration) {
        self.busy_until = self.busy_until.max(Instant::now()) + cost;
    }

    /// How long to wait before any more work.
    pub fn delay(&self) -> Duration {
        self.busy_until.saturating_duration_since(Instant::now() + self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::{HOUR, SECOND};

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_more_is_delayed_and_idle_time_allows_only_one_new_burst() {
        let mut limiter = RateLimiter::new(2 * SECOND);
        for _ in 0..2 {
            let mut delays = Vec::new();
            for _ in 0..5 {
                limiter.add(SECOND);
                delays.push(limiter.delay().as_secs());
                tokio::time::advance(limiter.delay()).await;
            }
            assert_eq!(delays, [0, 0, 1, 1, 1]);
            tokio::time::advance(HOUR).await;
        }
    }
}
