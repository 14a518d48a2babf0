//! The only code that writes an object.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::config::{Object, ObjectKind};
use super::found::{Fix, Found, Id};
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

/// How often each object has been repaired lately, and when last.
#[derive(Default)]
pub struct Backoff(BTreeMap<Id, (u32, Instant)>);

impl Backoff {
    pub fn record(&mut self, id: &Id, now: Instant) {
        let count = self.0.get(id).map_or(0, |(count, _)| *count);
        self.0.insert(id.clone(), (count + 1, now));
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, (_, last)| now - *last < FORGET_AFTER);
    }

    /// If the object may not be repaired now: how many repairs were undone, and the time until the next.
    pub fn delay(&self, id: &Id, now: Instant) -> Option<(u32, Duration)> {
        let &(count, last) = self.0.get(id)?;
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(count.checked_sub(PROMPT_REPAIRS)?));
        Some((count, last + delay.min(MAX_DELAY) - now)).filter(|(_, left)| !left.is_zero())
    }
}

/// Creates the object, or corrects it as `found`. The server answers 409 if it has changed since that look.
pub async fn write(
    api: &Api,
    config: &Object,
    sources: &Sources,
    id: &Id,
    found: Option<&Found>,
) -> Result<(), Error> {
    let all = || {
        config
            .labels
            .keys()
            .cloned()
            .map(Fix::Label)
            .chain(config.keys.iter().cloned().map(Fix::Key))
            .collect()
    };
    let fixes: Vec<_> =
        found.map_or_else(all, |found| found.flaws.iter().filter_map(|flaw| flaw.fix.clone()).collect());
    let mut body = match found {
        Some(found) => json!({"metadata": {"resourceVersion": found.version}}),
        None => json!({"apiVersion": "v1", "kind": config.kind.to_string(), "metadata": {"name": id.name}}),
    };
    let mut secrets = Vec::new();
    for fix in &fixes {
        match fix {
            Fix::Label(label) => {
                if let Some(value) = &config.labels[label] {
                    body["metadata"]["labels"][label] = json!(value);
                }
            }
            Fix::Key(key) => {
                let bytes = &sources.files[key].bytes;
                let (field, value) = encode(config.kind, bytes);
                // A ConfigMap's key may be in only one of its two fields.
                if config.kind == ObjectKind::ConfigMap && found.is_some() {
                    (body["data"][key], body["binaryData"][key]) = (Value::Null, Value::Null);
                }
                body[field][key] = json!(value);
                secrets.extend([value, String::from_utf8_lossy(bytes).trim().into()]);
            }
        }
    }
    let (query, manager) =
        (config.kind.all().in_namespace(id.namespace.as_str()), manager(&config.cluster.node));
    let write = Write {
        manager: &manager,
        body: &body,
        secrets: &Vec::from_iter(secrets.iter().map(String::as_str)),
    };
    match found {
        Some(_) => api.patch(&query, &id.name, write).await,
        None => api.create(&query, write).await,
    }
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
            backoff.forget_old(now);
            while backoff.delay(&id, now).is_none() {
                backoff.record(&id, now);
                minutes.push(minute);
            }
        }
        assert_eq!(minutes, [0, 0, 0, 1, 3, 7, 15, 31, 63, 123, 183]);
        backoff.forget_old(start + 6 * HOUR);
        assert!(backoff.0.is_empty());
    }
}
