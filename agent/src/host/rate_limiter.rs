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

    /// Notes work that may be done once for each `cost`. Work that did not wait for the delay replaces that delay, so
    /// the delay is never longer than the last cost.
    pub fn add(&mut self, cost: Duration) {
        let now = Instant::now();
        self.busy_until = self.busy_until.clamp(now, now + self.burst) + cost;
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

    #[tokio::test(start_paused = true)]
    async fn work_that_skips_the_delay_does_not_make_it_grow() {
        let mut limiter = RateLimiter::new(2 * SECOND);
        (0..1000).for_each(|_| limiter.add(3 * SECOND));
        assert_eq!(limiter.delay(), 3 * SECOND);
    }
}
