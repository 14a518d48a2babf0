//! When to look, and when a look must read the tables again.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::duration::{MINUTE, SECOND, human};
use crate::host::netlink::neighbour::Neighbour;
use crate::host::netlink::{Event, Events};

/// Lets a burst of changes finish.
const SETTLE: Duration = Duration::from_millis(100);

/// After a read comes a rest this many times as long, so that a storm costs about 3% of a core.
const REST_FACTOR: u32 = 30;
const SHORTEST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(10);

pub struct Pace {
    events: Option<Events>,
    /// Whether the tables are known not to have changed since they were read.
    unchanged: bool,
    heard_of_change: bool,
    rested_at: Instant,
    read_again_at: Instant,
}

impl Pace {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { events: None, unchanged: false, heard_of_change: false, rested_at: now, read_again_at: now }
    }

    /// The time, if the tables need reading.
    pub fn begin_read(&mut self) -> io::Result<Option<Instant>> {
        let now = Instant::now();
        if std::mem::take(&mut self.unchanged) && now < self.read_again_at {
            return Ok(None);
        }
        // These hold if the read fails.
        (self.rested_at, self.read_again_at) = (now + LONGEST_REST, now);
        match &self.events {
            Some(events) => events.discard(),
            None => self.events = Some(Events::subscribe()?),
        }
        Ok(Some(now))
    }

    pub fn end_read(&mut self, started: Instant) {
        let now = Instant::now();
        tracing::debug!("read the kernel's routes in {}", human(now - started));
        self.rested_at = now + ((now - started) * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
        // The kernel announces a lost address before it has flushed the routes, so look once more.
        let follow_up = std::mem::take(&mut self.heard_of_change);
        self.read_again_at = now + if follow_up { 10 * SECOND } else { 5 * MINUTE };
    }

    /// Resolves at `deadline`, after a change to the tables, or on news of a neighbour. Cancel-safe.
    pub async fn wait(&mut self, deadline: Instant, is_news: impl Fn(&Neighbour) -> bool) {
        let tables_changed = async {
            let Some(events) = &self.events else {
                return std::future::pending().await;
            };
            loop {
                match events.next().await {
                    Event::Tables => return true,
                    Event::Neighbour(neighbour) if is_news(&neighbour) => return false,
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
        let must_read = changed || now >= self.read_again_at;
        sleep_until(if must_read { self.rested_at.max(now + SETTLE) } else { now + SETTLE }).await;
        self.unchanged = !must_read;
    }
}
