//! The only code that writes an object.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::config::{Object, ObjectKind};
use super::found::{Fix, Found, Id, Shape};
use super::source::Sources;
use crate::duration::{HOUR, MINUTE};
use crate::remote::Error;
use crate::remote::kubernetes::{Api, Write, manager};

/// After this many repairs of one object, each further one waits twice as long as the last.
const PROMPT_REPAIRS: u32 = 3;
const FIRST_DELAY: Duration = MINUTE;
const MAX_DELAY: Duration = HOUR;

/// Longer than any delay, so that a slow fight with a controller stays slow.
const FORGET_AFTER: Duration = Duration::from_secs(2 * HOUR.as_secs());

#[derive(Default)]
pub struct Backoff {
    /// How often each object has been repaired lately, and when last.
    repairs: BTreeMap<Id, (u32, Instant)>,
    /// The time of the last look.
    now: Option<Instant>,
}

impl Backoff {
    pub fn record(&mut self, id: &Id, now: Instant) {
        let count = self.repairs.get(id).map_or(0, |(count, _)| *count);
        self.repairs.insert(id.clone(), (count + 1, now));
    }

    pub fn advance_to(&mut self, now: Instant) {
        self.repairs.retain(|_, (_, last)| now - *last < FORGET_AFTER);
        self.now = Some(now);
    }

    /// If the object may not be repaired now: how many repairs were undone, and the time until the next.
    pub fn delay(&self, id: &Id) -> Option<(u32, Duration)> {
        let &(count, last) = self.repairs.get(id)?;
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(count.checked_sub(PROMPT_REPAIRS)?));
        Some((count, last + delay.min(MAX_DELAY) - self.now?)).filter(|(_, left)| !left.is_zero())
    }
}

/// The server answers 409 if the object exists by now.
pub async fn create(
    api: &Api,
    config: &Object,
    sources: &Sources,
    id: &Id,
    shape: &Shape,
) -> Result<(), Error> {
    let labels = config.labels.keys().cloned().map(Fix::Label);
    let fixes = Vec::from_iter(labels.chain(config.keys.iter().cloned().map(Fix::Key)));
    let mut body = new_object(config, id, shape);
    let secrets = apply(&mut body, &fixes, config, sources);
    let secrets = Vec::from_iter(secrets.iter().map(String::as_str));
    let write = Write { manager: &manager(&config.cluster.node), body: &body, secrets: &secrets };
    api.create(&config.kind.all().in_namespace(id.namespace.as_str()), write).await
}

/// The server answers 409 if the object has changed since it was `found`.
pub async fn correct(
    api: &Api,
    config: &Object,
    sources: &Sources,
    id: &Id,
    found: &Found,
) -> Result<(), Error> {
    let fixes = Vec::from_iter(found.flaws.iter().filter_map(|flaw| flaw.fix.clone()));
    let mut body = json!({"metadata": {"resourceVersion": found.version}});
    for fix in &fixes {
        // A ConfigMap's key may be in only one of its two fields.
        if let (Fix::Key(key), ObjectKind::ConfigMap) = (fix, config.kind) {
            body["data"][key] = Value::Null;
            body["binaryData"][key] = Value::Null;
        }
    }
    let secrets = apply(&mut body, &fixes, config, sources);
    let secrets = Vec::from_iter(secrets.iter().map(String::as_str));
    let write = Write { manager: &manager(&config.cluster.node), body: &body, secrets: &secrets };
    api.patch(&config.kind.all().in_namespace(id.namespace.as_str()), &id.name, write).await
}

/// The object without what its section gives.
pub fn new_object(config: &Object, id: &Id, shape: &Shape) -> Value {
    let metadata = json!({"name": id.name, "labels": shape.labels});
    let mut body = json!({"apiVersion": "v1", "kind": config.kind.to_string(), "metadata": metadata});
    if let Some(secret_type) = &shape.secret_type {
        body["type"] = json!(secret_type);
    }
    body
}

/// Gives the values that an error must not repeat.
fn apply(body: &mut Value, fixes: &[Fix], config: &Object, sources: &Sources) -> Vec<String> {
    let mut secrets = Vec::new();
    for fix in fixes {
        match fix {
            Fix::Label(label) => body["metadata"]["labels"][label] = json!(config.labels[label]),
            Fix::Key(key) => {
                let bytes = &sources.files[key].content.bytes;
                let (field, value) = encode(config.kind, bytes);
                body[field][key] = json!(value);
                secrets.extend([value, String::from_utf8_lossy(bytes).trim().into()]);
            }
        }
    }
    secrets
}

fn encode(kind: ObjectKind, bytes: &[u8]) -> (&'static str, String) {
    match (kind, str::from_utf8(bytes)) {
        (ObjectKind::ConfigMap, Ok(text)) => ("data", text.into()),
        (ObjectKind::ConfigMap, Err(_)) => ("binaryData", BASE64_STANDARD.encode(bytes)),
        (ObjectKind::Secret, _) => ("data", BASE64_STANDARD.encode(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_that_are_undone_at_once_slow_down_to_one_an_hour() {
        let (id, start) = (Id { namespace: "a".into(), name: "b".into() }, Instant::now());
        let (mut backoff, mut minutes) = (Backoff::default(), Vec::new());
        for minute in 0..200 {
            let now = start + minute * MINUTE;
            backoff.advance_to(now);
            while backoff.delay(&id).is_none() {
                backoff.record(&id, now);
                minutes.push(minute);
            }
        }
        assert_eq!(minutes, [0, 0, 0, 1, 3, 7, 15, 31, 63, 123, 183]);
        backoff.advance_to(start + 6 * HOUR);
        assert!(backoff.repairs.is_empty());
    }
}
