//! `format = "pagerduty"`: the Events API v2.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{Alert, Notice, Origin, headline, severity, shorten, symptoms};

const MAX_DEDUP_KEY: usize = 255;
const MAX_SUMMARY: usize = 1024;

/// An event may have 512 KB.
const MAX_DETAIL: usize = 32 << 10;

pub fn body(notice: &Notice, runbook: Option<&str>, routing_key: &str) -> Value {
    let Alert { subject, fault, origin: Origin { host, cluster, labels }, .. } = &notice.alert;
    let action = if notice.recovery.is_some() { "resolve" } else { "trigger" };
    let mut event =
        json!({"routing_key": routing_key, "event_action": action, "dedup_key": dedup_key(&notice.alert)});
    if notice.recovery.is_some() {
        return event;
    }
    let prefix = if cluster.is_empty() { String::new() } else { format!("{cluster}/") };
    // It has no timestamp, since PagerDuty's own clock is the better one.
    event["payload"] = json!({
        "summary": shorten(&(prefix + &headline(notice)), MAX_SUMMARY),
        "source": host,
        "severity": severity(fault),
        "component": subject,
        "class": fault.reason,
        "custom_details": {
            "cluster": cluster, "labels": labels, "message": shorten(&fault.message, MAX_DETAIL),
            "hint": shorten(&fault.hint, MAX_DETAIL), "symptoms": symptoms(&notice.alert), "runbook": runbook,
        },
    });
    if !cluster.is_empty() {
        event["payload"]["group"] = json!(cluster);
    }
    if let Some(link) = runbook.filter(|link| link.starts_with("http")) {
        event["links"] = json!([{"href": link, "text": "Runbook"}]);
    }
    event
}

/// As in `prod-1/node1/cert:control-plane/CertExpired/ca.crt`.
fn dedup_key(Alert { subject, fault, origin, .. }: &Alert) -> String {
    // `max_state` makes another alert of the same fault.
    let state = if fault.state == fault.reason.state() { String::new() } else { fault.state.to_string() };
    let parts =
        [&origin.cluster, &origin.host, &subject.to_string(), &fault.reason.to_string(), &fault.key, &state];
    let key = Vec::from_iter(parts.into_iter().map(String::as_str).filter(|part| !part.is_empty())).join("/");
    if key.len() <= MAX_DEDUP_KEY {
        return key;
    }
    let hash = BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, key.as_bytes()).as_ref()[..12]);
    shorten(&key, MAX_DEDUP_KEY - hash.len()) + &hash
}
