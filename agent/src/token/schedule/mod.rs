//! When to ask the issuer next. Pure, so that a year of it is tested without sleeping.

use std::ops::Range;
use std::time::Duration;

use super::lifetime::HANDOVER;
use crate::duration::{HOUR, MINUTE, SECOND};
use crate::host::clock::Uptime;

/// The longest gap while a new token is wanted; Microsoft's ceiling for retries of IMDS.
const LONGEST_RETRY: Duration = MINUTE;

/// Lets the issuer's clock pass the expiry too.
const JUST_AFTER: Duration = Duration::from_millis(50);

pub struct Schedule {
    random: fastrand::Rng,
    failures: u32,
    /// When to ask next.
    pub due: Uptime,
    /// Before this, only an operator or new credentials may ask.
    pub earliest: Uptime,
}

impl Schedule {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { random, failures: 0, due: Uptime::default(), earliest: Uptime::default() }
    }

    /// The issuer has answered with a token, which we hold for the span of `life`.
    pub fn succeeded(&mut self, life: Range<Uptime>, now: Uptime) {
        let left = life.end - now;
        let half_life = life.start + (life.end - life.start) / 2;
        let gap = if left <= SECOND {
            // IMDS may give no new token until this one has expired.
            if left.is_zero() { HANDOVER / 4 } else { left + JUST_AFTER }
        } else if now < half_life {
            // Past the half, a new token is wanted: an outage then has half a life to end in.
            self.jitter((left / 2).min(HOUR)).min(half_life - now).max(SECOND)
        } else {
            self.jitter((left / 2).min(LONGEST_RETRY)).max(SECOND)
        };
        self.failures = 0;
        self.earliest = now;
        self.due = now + gap;
    }

    /// The attempt has failed, and the token that we hold has `left` to live.
    pub fn failed(&mut self, retry_after: Option<Duration>, left: Duration, now: Uptime) {
        let mut gap = (SECOND * (1 << self.failures.min(6))).min(LONGEST_RETRY);
        if !left.is_zero() {
            gap = gap.min((left / 2).max(SECOND));
        }
        self.failures = self.failures.saturating_add(1);
        self.earliest = now + retry_after.unwrap_or_default();
        self.due = (now + self.jitter(gap)).max(self.earliest);
    }

    /// Something calls for a fresh look, as soon as the issuer allows one.
    pub fn hasten(&mut self) {
        self.due = self.due.min(self.earliest);
    }

    /// The credentials are new, so what the issuer said about the old ones no longer holds.
    pub fn start_over(&mut self) {
        *self = Self::new(self.random.fork());
    }

    /// Only ever earlier, so that every bound holds.
    fn jitter(&mut self, gap: Duration) -> Duration {
        gap - gap / 1000 * self.random.u32(..200)
    }
}

#[cfg(test)]
mod tests;
