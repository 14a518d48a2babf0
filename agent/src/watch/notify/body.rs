//! What is posted.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::act::outbox::Page;
use crate::duration::HOUR;
use crate::health::{Condition, State};

/// An alert that is not sent again ends after this long. That outlasts a reboot, or a short pause.
const ALERT_LIFE: Duration = HOUR;

pub fn json(condition: &Condition, host: &str) -> Value {
    let Condition { subject, worst: crate::health::Fault { state, reason, message, hint, .. }, .. } =
        condition;
    let text = match state {
        State::Ok => format!("{host}: {subject} is ok again: {message}"),
        State::Warn | State::Unknown | State::Fail => {
            format!("{host}: {subject} {state} {reason}: {message}\n{hint}")
        }
    };
    let mut body = json!(condition);
    (body["host"], body["text"]) = (host.into(), as_chat_text(text.trim_end()).into());
    body
}

/// Keeps Slack and Mattermost from reading outside text as a link or a mention. U+200B is an invisible space.
fn as_chat_text(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace('@', "@\u{200b}").replace("](", "]\u{200b}(")
}

/// Alertmanager knows an alert by its labels, so a new reason ends one alert and starts another.
pub fn alerts(Page { condition, replaces, .. }: &Page, host: &str, now: Timestamp) -> Value {
    let is_other = |old: &&Condition| (old.state, old.reason) != (condition.state, condition.reason);
    let resolved = replaces.iter().filter(is_other).map(|old| alert(old, host, now.max(old.since)));
    resolved.chain((condition.state != State::Ok).then(|| firing(condition, host, now))).collect()
}

pub fn firing(condition: &Condition, host: &str, now: Timestamp) -> Value {
    alert(condition, host, now.max(condition.since) + ALERT_LIFE)
}

fn alert(
    Condition { subject, worst: crate::health::Fault { state, reason, since, message, hint, .. }, .. }: &Condition,
    host: &str,
    ends: Timestamp,
) -> Value {
    let severity = if *state == State::Fail { "critical" } else { "warning" };
    json!({
        "labels": {
            "alertname": format!("Hostkeel{reason}"), "severity": severity, "host": host, "instance": host,
            "subject": subject, "state": state, "reason": reason,
        },
        "annotations": {"summary": format!("{host}: {subject} {}", reason.description().title), "description": message, "hint": hint},
        "startsAt": since,
        "endsAt": ends,
    })
}
