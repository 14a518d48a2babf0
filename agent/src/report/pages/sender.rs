//! Posts notices to one `[notify]`, in its format.

use std::cell::Cell;

use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use super::alert::{Alert, Notice};
use super::format::{self, alertmanager, pagerduty, teams};
use crate::config::Paging;
use crate::remote::Secret;
use crate::remote::webhook::{Answer, Caller, Failure};
use crate::watch::notify::{Format, Notify};

/// Keeps a request to Alertmanager small.
const ALERTS_PER_REQUEST: usize = 100;

pub struct Sender {
    pub format: Format,
    pub caller: Caller,
    clock: Cell<alertmanager::Clock>,
}

impl Sender {
    pub fn new(Notify { webhook, format }: Notify) -> Self {
        Self { format, caller: Caller::new(webhook), clock: Cell::default() }
    }

    pub async fn send(&self, notice: &Notice, rules: &Paging) -> Result<Answer, Failure> {
        let (endpoint, runbook) = (self.caller.endpoint()?, format::runbook(&notice.alert, rules));
        let body = match self.format {
            Format::Json => format::json::body(notice, runbook.as_deref()),
            Format::Teams => teams::body(notice, runbook.as_deref()),
            Format::PagerDuty => {
                pagerduty::body(notice, runbook.as_deref(), endpoint.key.as_ref().map_or("", Secret::expose))
            }
            Format::Alertmanager => {
                let alerts = std::slice::from_ref(&notice.alert);
                return self.send_alerts(alerts, notice.recovery.is_some(), rules).await;
            }
        };
        self.post(&body).await
    }

    /// Alertmanager forgets its alerts when it restarts, and resolves those that are not sent again.
    pub async fn remind(&self, alerts: &[Alert], rules: &Paging) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for some in alerts.chunks(ALERTS_PER_REQUEST).filter(|_| self.format == Format::Alertmanager) {
            match self.send_alerts(some, false, rules).await?.check() {
                Err(failure) if !failure.is_rejection => return Err(failure),
                checked => outcome = outcome.and(checked),
            }
        }
        outcome
    }

    /// The times go by Alertmanager's clock. If its answer shows that they did not, the alerts are sent again.
    async fn send_alerts(&self, alerts: &[Alert], are_over: bool, rules: &Paging) -> Result<Answer, Failure> {
        let body = || {
            let convert = |alert| {
                let runbook = format::runbook(alert, rules);
                alertmanager::alert(alert, are_over, runbook.as_deref(), self.clock.get(), Timestamp::now())
            };
            json!(Vec::from_iter(alerts.iter().map(convert)))
        };
        let answer = self.post(&body()).await?;
        let corrected = answer.date.and_then(|date| self.clock.get().corrected(date, Timestamp::now()));
        let Some(clock) = corrected.filter(|_| answer.retry_after.is_none()) else { return Ok(answer) };
        self.clock.set(clock);
        self.post(&body()).await
    }

    async fn post(&self, body: &Value) -> Result<Answer, Failure> {
        let endpoint = self.caller.endpoint()?;
        endpoint.call(whole_url(endpoint.url.clone(), self.format), Some(body)).await
    }
}

/// Adds the API's path to a server's address.
fn whole_url(mut url: Url, format: Format) -> Url {
    let path = url.path().trim_end_matches('/').to_owned();
    match format {
        Format::Alertmanager if !path.ends_with("/alerts") => url.set_path(&format!("{path}/api/v2/alerts")),
        Format::PagerDuty if path.is_empty() => url.set_path("/v2/enqueue"),
        _ => {}
    }
    url
}
