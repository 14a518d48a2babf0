//! What a consumer's watcher knows from before the agent last started.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::host::clock::boot_id;
use crate::host::process::Process;
use crate::watch::consumer::config::{Consumer, Method};
use crate::watch::consumer::restart::Attempt;

const DIGEST_PREFIX: &str = "sha256:";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredConsumer {
    boot_id: String,
    /// The identity that the tokens in `history` belong to.
    #[serde(rename = "whose")]
    identity_key: String,
    pub history: History,
    /// The program and the way of restarting it that `attempt` belongs to, as a digest of each word.
    #[serde(rename = "order")]
    restart_key: Vec<String>,
    pub attempt: Option<Attempt>,
    /// The last process that matched in this boot.
    pub last_process: Option<Process>,
}

impl StoredConsumer {
    /// Keeps what still holds in this boot, and under this config.
    pub fn for_config(self, config: &Consumer) -> Self {
        let boot_id = boot_id();
        // No process outlives a boot, and a lease runs out by itself.
        let mut stored = if self.boot_id == boot_id { self } else { Self::default() };
        // Earlier releases stored the words themselves.
        if !stored.restart_key.iter().all(|word| word.starts_with(DIGEST_PREFIX)) {
            stored.restart_key = digests(&stored.restart_key);
        }
        let (identity_key, restart_key) = (config.identity_key.clone(), restart_key(config));
        let history = if stored.identity_key == identity_key { stored.history } else { History::default() };
        // A corrected config may restart the same process again.
        let attempt = stored.attempt.filter(|_| stored.restart_key == restart_key);
        let is_same_program = stored.restart_key.starts_with(&digests(config.process.expose()));
        let last_process = stored.last_process.filter(|_| is_same_program);
        Self { boot_id, identity_key, history, restart_key, attempt, last_process }
    }
}

fn restart_key(config: &Consumer) -> Vec<String> {
    let method = match config.restart.as_ref().map(|restart| &restart.method) {
        Some(Method::Signal(signal)) => vec![signal.to_string()],
        Some(Method::Command(hook)) => hook.command.expose().to_vec(),
        None => Vec::new(),
    };
    digests(&[config.process.expose(), &method[..]].concat())
}

/// An argument may be a password, so only 16 bits of its digest are stored: enough to see a change, and too few to
/// confirm a guess.
fn digests(words: &[String]) -> Vec<String> {
    let salted = |word: &String| digest(&SHA256, format!("{}{word}", boot_id()).as_bytes());
    let short = |word| BASE64_STANDARD.encode(&salted(word).as_ref()[..2]);
    words.iter().map(|word| format!("{DIGEST_PREFIX}{}", short(word))).collect()
}

pub fn file_name(name: &str) -> String {
    format!("consumer-{name}")
}
