//! `[cloud_routes.NAME]`: routes in the cloud's own table whose next hop is gone.

mod azure;
pub mod config;
mod judge;
mod listing;
mod neutron;
mod table;

use std::rc::Rc;
use std::time::Duration;

pub use judge::{Judged, Standing};
pub use listing::Route;
pub use table::Table;
use tokio::time::{Instant, sleep_until};

use super::{Context, Watcher};
use crate::health::{Gauge, Grace, Reason, Reporter, Verdict};
use crate::token::CallError;
use crate::watch::cloud_routes::config::CloudRoutes;

const FIRST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct CloudRoutesWatcher {
    table: Table,
    grace: Grace<Route>,
    /// Whether the condition is a verdict on the routes, as opposed to unknown.
    has_verdict: bool,
    lacks_token: bool,
    retry_gap: Duration,
    next_look: Instant,
    throttled_until: Instant,
}

impl CloudRoutesWatcher {
    pub fn new(config: CloudRoutes, context: Rc<Context>) -> Self {
        Self {
            grace: Grace::new(context.grace(config.grace)),
            table: Table::new(config, &context),
            has_verdict: false,
            lacks_token: false,
            retry_gap: FIRST_RETRY,
            next_look: Instant::now(),
            throttled_until: Instant::now(),
        }
    }

    fn judge(&mut self, routes: &[Judged], reporter: &Reporter, now: Instant) -> Verdict {
        let suspects = routes.iter().filter(|judged| judged.standing == Standing::Stale);
        self.grace.observe(suspects.clone().map(|judged| judged.route.clone()), now);
        let (stale, young): (Vec<_>, Vec<_>) =
            suspects.partition(|judged| self.grace.has_outlasted(&judged.route, now));
        let is_pending = !self.has_verdict && stale.is_empty() && !young.is_empty();
        reporter.gauge(Gauge::StaleRoutes, (!is_pending).then_some(stale.len() as f64));
        if is_pending {
            return Verdict::pending(format!("within the grace: {}", judge::name_some(&young)));
        }
        judge::verdict(reporter.subject().name(), routes, &stale)
    }
}

impl Watcher for CloudRoutesWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        if Instant::now() < self.throttled_until {
            return;
        }
        let seen = self.table.survey().await;
        let (now, every) = (Instant::now(), self.table.config.every);
        self.lacks_token = matches!(seen, Err(CallError::NoToken(_)));
        let verdict = match seen {
            Ok(routes) => {
                self.retry_gap = FIRST_RETRY;
                let verdict = self.judge(&routes, reporter, now);
                self.next_look = self.grace.next_end(now).map_or(now + every, |end| end.min(now + every));
                verdict
            }
            Err(error) => {
                if let CallError::Remote(error) = &error {
                    self.throttled_until = now + error.retry_after().unwrap_or_default();
                }
                self.next_look = self.throttled_until.max(now + self.retry_gap.min(every));
                self.retry_gap = (self.retry_gap * 2).min(every);
                reporter.gauge(Gauge::StaleRoutes, None);
                self.table.check_failed(&error)
            }
        };
        self.has_verdict = !matches!(verdict.reason, Reason::Pending | Reason::CheckFailed);
        reporter.post(verdict);
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = sleep_until(self.next_look) => {}
            () = self.table.token_arrives(), if self.lacks_token => {}
        }
    }
}
