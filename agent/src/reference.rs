//! What `cargo xtask docs` makes the reference from. It is not part of the stable interface.

use serde_json::{Value, json};

use crate::config::Settings;
use crate::health::{Description, Reason};
use crate::report::{log, metrics};
use crate::watch::KINDS;

/// The JSON schemas of the config, the reasons and the metrics.
pub fn declarations() -> Value {
    let kinds = KINDS.iter().map(|kind| json!({"name": kind.name, "schema": (kind.schema)()}));
    let reasons = Reason::ALL.iter().map(|&reason| {
        let Description { state, kinds, title, meaning, remedy } = reason.description();
        json!({
            "name": reason, "message_id": log::message_id(reason), "state": state, "kinds": kinds,
            "title": title, "meaning": meaning, "remedy": remedy,
        })
    });
    json!({
        "settings": schemars::schema_for!(Settings),
        "kinds": Vec::from_iter(kinds),
        "reasons": Vec::from_iter(reasons),
        "metrics": Vec::from_iter(metrics::descriptions()),
    })
}
