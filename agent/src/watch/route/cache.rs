//! Keeps a copy of the kernel's tables, and reads them again only when they may have changed.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::look::{Scope, Tables};
use crate::duration::{MINUTE, SECOND, human};
use crate::host::netlink::neighbour::Neighbour;
use crate::host::netlink::{Event, Events};
use crate::host::rate_limiter::RateLimiter;
use crate::host::unblock;

/// Lets one change finish: it is often several events.
const SETTLE: Duration = Duration::from_millis(10);

/// A read owes a rest this many times as long, so that a storm costs about 3% of a core.
const REST_FACTOR: u32 = 30;
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Lets a lone fault be seen at once.
const CREDIT: Duration = Duration::from_secs(2);

pub struct CachedTables {
    events: Option<Events>,
    /// With the time at which they are read again in any case.
    tables: Option<(Rc<Tables>, Instant)>,
    has_heard_of_change: bool,
    limiter: RateLimiter,
}

impl CachedTables {
    pub fn new() -> Self {
        Self { events: None, tables: None, has_heard_of_change: false, limiter: RateLimiter::new(CREDIT) }
    }

    /// The least time before the next look.
    pub fn rest(&self) -> Duration {
        self.limiter.delay().max(SHORTEST_REST)
    }

    /// Also gives the time for which they can be trusted, if no event comes.
    pub async fn current(&mut self, scope: &Scope) -> io::Result<(Rc<Tables>, Duration)> {
        let has_heard = std::mem::take(&mut self.has_heard_of_change);
        if has_heard {
            sleep(SETTLE).await;
        }
        let events = match &mut self.events {
            Some(events) => events,
            none => none.insert(Events::subscribe()?),
        };
        let has_changed = events.discard() || has_heard;
        let (tables, expiry) = match self.tables.take() {
            Some((tables, expiry)) if !has_changed && Instant::now() < expiry => (tables, expiry),
            // The kernel announces a lost address before it has flushed the routes, so read once more soon.
            _ => {
                (self.read(scope).await?, Instant::now() + if has_changed { 10 * SECOND } else { 5 * MINUTE })
            }
        };
        self.tables = Some((tables.clone(), expiry));
        Ok((tables, expiry.saturating_duration_since(Instant::now())))
    }

    async fn read(&mut self, scope: &Scope) -> io::Result<Rc<Tables>> {
        let scope = scope.clone();
        let (tables, time) = unblock(move || {
            let started = Instant::now();
            (Tables::read(&scope), started.elapsed())
        })
        .await;
        tracing::debug!("read the kernel's routes in {}", human(time));
        self.limiter.add((time * REST_FACTOR).min(LONGEST_REST));
        tables.map(Rc::new)
    }

    /// Resolves after a change to the tables, or when a watched neighbour has changed. Cancel-safe.
    pub async fn changed(&mut self, has_changed: impl Fn(&Neighbour) -> bool) {
        let Some(events) = &self.events else { return std::future::pending().await };
        loop {
            match events.next().await {
                Event::Tables => {
                    self.has_heard_of_change = true;
                    return;
                }
                Event::Neighbour(neighbour) if has_changed(&neighbour) => return,
                Event::Neighbour(_) => {}
            }
        }
    }
}
