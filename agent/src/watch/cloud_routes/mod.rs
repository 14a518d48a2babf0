//! `[cloud_routes.NAME]`: routes in the cloud's own table that are stale or missing.

mod azure;
pub mod config;
mod judge;
mod listing;
mod neutron;
mod table;
mod verdict;

use std::rc::Rc;
use std::time::Duration;

pub use judge::{Judged, Standing, Survey};
pub use listing::Route;
pub use table::Table;
use tokio::time::{Instant, sleep_until};
use verdict::Fault;

use super::{Context, OldWatcher};
use crate::health::{Gauge, Grace, Reason, Reporter, Verdict};
use crate::token::CallError;
use crate::watch::cloud_routes::config::CloudRoutes;

const FIRST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct CloudRoutesWatcher {
    table: Table,
    grace: Grace<Fault>,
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

    fn judge(&mut self, survey: &Survey, reporter: &Reporter, now: Instant) -> Verdict {
        let mut faults: Vec<_> = verdict::faults(survey).collect();
        // A fault that only the Nodes show must not pass for a new one when they are back.
        if survey.nodes_failure.is_some() {
            faults.extend(self.grace.faults().filter(|fault| self.grace.has_outlasted(fault, now)).cloned());
        }
        self.grace.observe(faults, now);
        let (section, has_lasted) =
            (reporter.subject().name(), |fault: &Fault| self.grace.has_outlasted(fault, now));
        let mut verdicts = verdict::of_faults(section, survey, has_lasted);
        let young = verdict::of_faults(section, survey, |fault| !has_lasted(fault));
        let pending = young.first().filter(|_| !self.has_verdict && verdicts.is_empty());
        let stale = verdict::faults(survey)
            .filter(|fault| matches!(fault, Fault::Stale(_)) && has_lasted(fault))
            .count();
        let is_counted = pending.is_none() && (stale > 0 || survey.nodes_failure.is_none());
        reporter.gauge(Gauge::StaleRoutes, is_counted.then_some(stale as f64));
        verdicts
            .extend(pending.map(|first| Verdict::pending(format!("within the grace: {}", first.message))));
        Verdict::worst(verdicts.into_iter().chain(verdict::other_verdicts(survey)))
            .expect("the rest is never empty")
    }
}

impl OldWatcher for CloudRoutesWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        if Instant::now() < self.throttled_until {
            return;
        }
        let seen = self.table.survey().await;
        let (now, every) = (Instant::now(), self.table.config.every);
        self.lacks_token = matches!(seen, Err(CallError::NoToken(_)));
        let verdict = match seen {
            Ok(survey) => {
                self.retry_gap = FIRST_RETRY;
                let verdict = self.judge(&survey, reporter, now);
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
