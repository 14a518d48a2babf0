//! The merged config, without its comments and without the values that may be secret.

use std::cmp::Reverse;
use std::path::Path;

use serde_json::Value;
use url::{Position, Url};

use crate::config::Fragments;
use crate::text::printable;

const HIDDEN: &str = "(hidden)";

/// The arguments of these commands often hold a pager's key.
const COMMAND_KEYS: [&str; 3] = ["on_change", "on_condition", "restart"];

/// Whoever knows the URL of one of these can use it.
const SECRET_URL_TABLES: [&str; 2] = ["heartbeat", "notify"];

const SECRET_WORDS: [&str; 5] = ["credential", "key", "pass", "secret", "token"];

/// A shorter value is more likely a common word than a secret.
const MIN_SECRET_LENGTH: usize = 8;

#[derive(Default)]
pub struct Redacted {
    pub text: String,
    secrets: Vec<String>,
}

impl Redacted {
    pub fn read(path: &Path) -> Self {
        let mut redacted = Self::default();
        let Ok(Fragments { merged, files, .. }) = Fragments::load(path) else { return redacted };
        redacted.text = files.iter().map(|file| format!("# {}\n", file.display())).collect();
        for (table, keys) in merged.to_sections() {
            if !table.is_empty() {
                redacted.text += &format!("\n[{table}]\n");
            }
            for (key, mut value) in keys {
                redacted.hide_in(table, key, &mut value);
                redacted.text += &format!("{} = {value}\n", printable(key));
            }
        }
        // A long secret may contain a short one.
        redacted.secrets.sort_by_key(|secret| Reverse(secret.len()));
        redacted
    }

    /// A condition's message, or an old one in the journal, may quote a hidden value.
    pub fn remove_secrets(&self, text: String) -> String {
        let secrets = self.secrets.iter().filter(|secret| secret.len() >= MIN_SECRET_LENGTH);
        secrets.fold(text, |text, secret| text.replace(secret, HIDDEN))
    }

    pub fn hide_in(&mut self, table: &str, key: &str, value: &mut Value) {
        let has_secret_url = SECRET_URL_TABLES.contains(&table.split('.').next().unwrap_or_default());
        let items = match value {
            Value::Array(items) => items.iter_mut().collect(),
            other => vec![other],
        };
        let mut follows_secret_flag = false;
        for (index, item) in items.into_iter().enumerate() {
            let Value::String(text) = item else { continue };
            // No message quotes these, and removing a word such as `kube-apiserver` everywhere would spoil the report.
            if COMMAND_KEYS.contains(&key) && index > 0 {
                *text = HIDDEN.into();
                continue;
            }
            let (name, _) = text.split_once('=').unwrap_or((text, ""));
            let is_secret_flag =
                index > 0 && SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
            let secret_starts = match key {
                "url" if has_secret_url => Some(0),
                "process" if follows_secret_flag => Some(0),
                "process" if is_secret_flag => text.find('=').map(|at| at + 1),
                _ if COMMAND_KEYS.contains(&key) => text.find(' ').map(|at| at + 1),
                _ if text.contains("://") => text.find(['?', '#']).map(|at| at + 1),
                _ => None,
            };
            follows_secret_flag = is_secret_flag && !text.contains('=');
            if let Some(at) = secret_starts {
                // The parser may spell a URL otherwise than the config does.
                let parsed = Url::parse(text).ok().filter(|_| key == "url");
                let start = if at == 0 { Position::BeforePath } else { Position::BeforeQuery };
                self.secrets.extend(parsed.map(|url| url[start..].to_owned()));
                self.secrets.push(text.split_off(at));
                text.push_str(HIDDEN);
            }
        }
    }
}
