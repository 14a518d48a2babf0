//! The keys that hold for every `[notify]`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::HttpUrl;
use crate::duration::{MINUTE, SECOND};

const MAX_LABELS: usize = 32;
const MAX_NAME_LENGTH: usize = 64;
const MAX_VALUE_LENGTH: usize = 256;

/// The agent sets these labels, and an alert is known by them.
const OWN_LABELS: [&str; 9] =
    ["alertname", "cluster", "host", "instance", "key", "reason", "severity", "state", "subject"];

/// Says when a fault is paged. The waits hold for every `[notify]`, and not for `on_condition`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    /// How long a program or an endpoint may give no answer, at a stretch or added up within 5 minutes.
    pub no_answer_wait: Duration,
    /// How long after a boot a program or an endpoint may take to come up.
    pub boot_wait: Duration,
    /// How long a warning or an unknown must last. An expiry and etcd's quota do not wait.
    pub warning_wait: Duration,
    /// Pages every fault at once: also a symptom, planned work, and a fault that is over by the time that the
    /// receiver answers.
    pub every_change: bool,
    /// Where pages link to for their runbook. The default is the copy in `/usr/share/doc/hostkeel`.
    pub runbooks_url: Option<HttpUrl>,
}

impl Default for Paging {
    fn default() -> Self {
        Self {
            no_answer_wait: 30 * SECOND,
            boot_wait: 10 * MINUTE,
            warning_wait: 10 * MINUTE,
            every_change: false,
            runbooks_url: None,
        }
    }
}

pub(super) fn cluster_name<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(value)?;
    if name.len() > MAX_VALUE_LENGTH {
        return Err(D::Error::custom(format_args!("is over the limit of {MAX_VALUE_LENGTH} bytes")));
    }
    Ok(Some(name))
}

pub(super) fn labels<'de, D: Deserializer<'de>>(value: D) -> Result<BTreeMap<String, String>, D::Error> {
    let labels = BTreeMap::deserialize(value)?;
    check_labels(&labels).map_err(D::Error::custom)?;
    Ok(labels)
}

/// Alertmanager would refuse every alert that has a label with another name.
fn check_labels(labels: &BTreeMap<String, String>) -> anyhow::Result<()> {
    ensure!(labels.len() <= MAX_LABELS, "is over the limit of {MAX_LABELS} labels");
    for (name, value) in labels {
        ensure!(name.len() <= MAX_NAME_LENGTH, "has a name over the limit of {MAX_NAME_LENGTH} bytes");
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(
            is_valid,
            "{name:?} is no label's name: use letters, digits and `_`, and begin with a letter"
        );
        ensure!(name != "cluster", "must not hold `cluster`; set `cluster_name` instead");
        ensure!(!OWN_LABELS.contains(&name.as_str()), "must not hold `{name}`, which the agent sets");
        ensure!(value.len() <= MAX_VALUE_LENGTH, "`{name}` is over the limit of {MAX_VALUE_LENGTH} bytes");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_a_receiver_would_refuse_or_mistake_are_refused() {
        let check = |name: &str, value: &str| check_labels(&[(name.into(), value.into())].into());
        assert!(check("team_2", "core & <more>").is_ok());
        for (name, words) in [
            ("my-team", "no label's name"),
            ("2nd", "no label's name"),
            ("__name__", "no label's name"),
            ("cluster", "cluster_name"),
            ("host", "the agent sets"),
            (&"n".repeat(65), "limit of 64"),
        ] {
            assert!(check(name, "x").unwrap_err().to_string().contains(words), "{name}");
        }
        assert!(check("team", &"v".repeat(257)).is_err());
        assert!(check_labels(&(0..33).map(|number| (format!("n{number}"), "v".into())).collect()).is_err());
    }
}
