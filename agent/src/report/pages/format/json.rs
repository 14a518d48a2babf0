//! `format = "json"`: a condition, with a `text` for Slack and Mattermost.

use serde_json::{Value, json};

use super::{Notice, details, headline};

pub fn body(notice: &Notice, runbook: Option<&str>) -> Value {
    let alert = &notice.alert;
    let lines = Vec::from_iter([headline(notice)].into_iter().chain(details(notice, runbook)));
    let mut body = json!(notice.condition());
    body["host"] = json!(alert.origin.host);
    body["cluster"] = json!(alert.origin.cluster);
    body["labels"] = json!(alert.origin.labels);
    body["text"] = json!(as_chat_text(&lines.join("\n")));
    if let Some(ended) = notice.ended() {
        body["ended"] = json!(ended);
    }
    if notice.recovery.is_none() {
        body["symptoms"] = json!(alert.symptoms);
        body["runbook"] = json!(runbook);
    }
    body
}

/// Keeps Slack and Mattermost from reading outside text as a link or a mention. U+200B is an invisible space.
fn as_chat_text(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace('@', "@\u{200b}").replace("](", "]\u{200b}(")
}
