//! `format = "alertmanager"`. Alertmanager knows an alert by its labels, and takes it as resolved once `endsAt`
//! is past by its own clock.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Alert, Origin, severity, symptoms};
use crate::duration::{HOUR, SECOND};

/// An alert that is not sent again ends after this long. That outlasts a reboot.
const ALERT_LIFE: Duration = HOUR;

/// A `Date` header has whole seconds, and takes time to arrive.
const CLOCK_TOLERANCE: Duration = SECOND.saturating_mul(3);

/// How far Alertmanager's clock is ahead of this host's.
#[derive(Clone, Copy, Default)]
pub struct Clock(SignedDuration);

impl Clock {
    /// Gives a better clock, if a reply that is dated `date` shows this one to be wrong.
    pub fn corrected(self, date: Timestamp, now: Timestamp) -> Option<Self> {
        let offset = date.duration_since(now);
        ((offset - self.0).unsigned_abs() > CLOCK_TOLERANCE).then_some(Self(offset))
    }

    fn convert(self, time: Timestamp) -> Timestamp {
        time.checked_add(self.0).unwrap_or(time)
    }
}

pub fn alert(alert: &Alert, is_over: bool, runbook: Option<&str>, clock: Clock, now: Timestamp) -> Value {
    let Alert { subject, fault, origin: Origin { host, cluster, labels }, .. } = alert;
    let now = clock.convert(now);
    // An end that is a moment ahead would not resolve the alert at all: the later end that it has would stay.
    let ends = if is_over { now.checked_sub(2 * CLOCK_TOLERANCE) } else { now.checked_add(ALERT_LIFE) };
    let ends = ends.unwrap_or(now);
    let mut body = json!({
        "labels": {
            "alertname": format!("Hostkeel{}", fault.reason), "severity": severity(fault), "host": host,
            "instance": host, "subject": subject, "state": fault.state, "reason": fault.reason,
        },
        "annotations": {
            "summary": format!("{host}: {subject} {}", fault.reason.description().title),
            "description": fault.message,
            "hint": fault.hint,
        },
        "startsAt": clock.convert(fault.since).min(now).min(ends),
        "endsAt": ends,
    });
    let key = if alert.predates_keys { "" } else { &fault.key };
    let more = labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, value) in more.chain([("cluster", cluster.as_str()), ("key", key)]) {
        if !value.is_empty() {
            body["labels"][name] = value.into();
        }
    }
    for (name, text) in [("symptoms", symptoms(alert).as_deref()), ("runbook_url", runbook)] {
        if let Some(text) = text {
            body["annotations"][name] = text.into();
        }
    }
    body
}
