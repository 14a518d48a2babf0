//! When to look, and when a look must read the tables again.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::duration::{MINUTE, SECOND, human};
use crate::host::netlink::neighbour::Neighbour;
use crate::host::netlink::{Event, Events};
use crate::host::rate_limiter::RateLimiter;

/// Lets one change finish: it is often several events.
const SETTLE: Duration = Duration::from_millis(10);

/// A read owes a rest this many times as long, so that a storm costs about 3% of a core.
const REST_FACTOR: u32 = 30;
const MIN_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Lets a lone fault be seen at once.
const CREDIT: Duration = Duration::from_secs(2);

pub struct Pace {
    events: Option<Events>,
    /// Whether the tables are known not to have changed since they were read.
    unchanged: bool,
    has_failed: bool,
    heard_of_change: bool,
    limiter: RateLimiter,
    read_again_at: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            events: None,
            unchanged: false,
            has_failed: false,
            heard_of_change: false,
            limiter: RateLimiter::new(CREDIT),
            read_again_at: Instant::now(),
        }
    }

    /// The time, if the tables need reading.
    pub fn begin_read(&mut self) -> io::Result<Option<Instant>> {
        let now = Instant::now();
        if std::mem::take(&mut self.unchanged) && now < self.read_again_at {
            return Ok(None);
        }
        // This holds if the read fails.
        self.read_again_at = now + LONGEST_REST;
        self.limiter.add(MIN_PAUSE);
        self.has_failed = true;
        match &self.events {
            Some(events) => events.discard(),
            None => self.events = Some(Events::subscribe()?),
        }
        Ok(Some(now))
    }

    pub fn end_read(&mut self, started: Instant) {
        let now = Instant::now();
        tracing::debug!("read the kernel's routes in {}", human(now - started));
        self.limiter.add(((now - started) * REST_FACTOR).min(LONGEST_REST).saturating_sub(MIN_PAUSE));
        self.has_failed = false;
        // The kernel announces a lost address before it has flushed the routes, so look once more.
        let follow_up = std::mem::take(&mut self.heard_of_change);
        self.read_again_at = now + if follow_up { 10 * SECOND } else { 5 * MINUTE };
    }

    /// Resolves at `deadline`, after a change to the tables, or when a watched neighbour has changed. Cancel-safe.
    pub async fn wait(&mut self, deadline: Instant, has_changed: impl Fn(&Neighbour) -> bool) {
        let tables_changed = async {
            let Some(events) = &self.events else {
                return std::future::pending().await;
            };
            loop {
                match events.next().await {
                    Event::Tables => return true,
                    Event::Neighbour(neighbour) if has_changed(&neighbour) => return false,
                    Event::Neighbour(_) => {}
                }
            }
        };
        let changed = tokio::select! {
            biased;
            changed = tables_changed => changed,
            () = sleep_until(deadline.min(self.read_again_at)) => false,
        };
        self.heard_of_change |= changed;
        let now = Instant::now();
        let must_read = changed || self.has_failed || now >= self.read_again_at;
        // Reads that cut this wait short are charged too, so the delay needs a limit of its own.
        sleep(if must_read { self.limiter.delay().clamp(SETTLE, LONGEST_REST) } else { MIN_PAUSE }).await;
        self.unchanged = !must_read;
    }
}
