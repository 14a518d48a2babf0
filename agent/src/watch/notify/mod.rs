//! `[notify.NAME]`: pages a webhook or Alertmanager. Its own condition says whether the pages arrive.

mod body;
pub mod config;

use std::cell::Cell;
use std::rc::Rc;

use config::{Format, Notify};
use jiff::Timestamp;
use serde_json::Value;

use super::{Context, OldWatcher};
use crate::act::outbox::{self, Page, Receiver};
use crate::config::Subject;
use crate::health::{Condition, Reason, Reporter, Verdict};
use crate::{host, remote};

/// One lost request raises nothing.
const FAILURES_BEFORE_WARNING: u32 = 2;

/// Keeps a request to Alertmanager small.
const ALERTS_PER_REQUEST: usize = 100;

struct Pager {
    config: Notify,
    context: Rc<Context>,
    reporter: Reporter,
    failures: Cell<u32>,
    delivered: Cell<u64>,
}

impl Pager {
    fn new(config: Notify, context: Rc<Context>, reporter: Reporter) -> Self {
        Self { config, context, reporter, failures: Cell::new(0), delivered: Cell::new(0) }
    }

    async fn send(&self, body: &Value) -> Result<(), remote::Error> {
        let mut url = self.config.webhook.url().await?;
        if self.config.format == Format::Alertmanager
            && !url.path().trim_end_matches('/').ends_with("/alerts")
        {
            url.set_path(&format!("{}/api/v2/alerts", url.path().trim_end_matches('/')));
        }
        self.config.webhook.call(url, Some(body)).await
    }

    fn report(&self, outcome: Result<(), remote::Error>, waiting: usize) {
        let Err(error) = outcome else {
            self.failures.set(0);
            let message = match self.delivered.get() {
                0 => "no page was sent since the start".into(),
                count => format!("pages delivered since the start: {count}"),
            };
            return self.reporter.post(Verdict::ok(message));
        };
        self.failures.update(|failures| failures + 1);
        if self.failures.get() >= FAILURES_BEFORE_WARNING || waiting == 0 {
            let waiting = if waiting == 0 { String::new() } else { format!("; pages that wait: {waiting}") };
            let hint = "Check the receiver and the URL; the agent keeps trying";
            self.reporter.post(Verdict::new(Reason::NotifyFailed, format!("{error}{waiting}"), hint));
        }
    }
}

impl OldWatcher for Pager {
    /// Sends nothing: any request could page someone.
    async fn examine(&mut self, _: &Reporter) {
        self.report(self.config.webhook.url().await.map(drop), 0);
    }

    async fn act(&mut self, reporter: &Reporter) {
        let name = format!("notify-{}", reporter.subject().name());
        outbox::run(&name, self, reporter.board(), &self.context.store, async { Vec::new() }).await;
    }

    async fn wait(&mut self) {}
}

impl Receiver for Pager {
    const IS_PAGER: bool = true;

    fn is_own_failure(&self, subject: &Subject, _: Reason) -> bool {
        subject == self.reporter.subject()
    }

    async fn deliver(&self, page: &Page, waiting: usize) -> bool {
        let body = match self.config.format {
            Format::Json => body::json(&page.condition, &host::name()),
            Format::Alertmanager => body::alerts(page, &host::name(), Timestamp::now()),
        };
        let outcome = self.send(&body).await;
        let is_delivered = outcome.is_ok();
        self.delivered.update(|count| count + u64::from(is_delivered));
        self.report(outcome, waiting + 1);
        is_delivered
    }

    /// Alertmanager forgets its alerts when it restarts, and resolves those that are not sent again.
    async fn remind(&self, open: Vec<Condition>, is_idle: bool) {
        let mut outcome = self.config.webhook.url().await.map(drop);
        for some in open.chunks(ALERTS_PER_REQUEST).filter(|_| self.config.format == Format::Alertmanager) {
            let alerts =
                some.iter().map(|condition| body::firing(condition, &host::name(), Timestamp::now()));
            outcome = self.send(&alerts.collect()).await;
            if outcome.is_err() {
                return self.report(outcome, some.len());
            }
        }
        if is_idle {
            self.report(outcome, 0);
        }
    }
}
