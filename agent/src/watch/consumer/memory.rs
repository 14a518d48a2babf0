//! What a consumer's watcher knows from before the agent last started.

use std::io;

use serde::{Deserialize, Serialize};

use super::history::History;
use crate::host::clock::boot_id;
use crate::host::process::Process;
use crate::host::store::Store;
use crate::watch::consumer::config::{Consumer, Method};
use crate::watch::consumer::restart::{Attempt, Obstacle, record_unreadable};

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    boot_id: String,
    /// The identity that the tokens in `history` belong to.
    #[serde(rename = "whose")]
    identity_key: String,
    pub history: History,
    /// The program and the way of restarting it that `attempt` belongs to.
    #[serde(rename = "order")]
    restart_key: Vec<String>,
    pub attempt: Option<Attempt>,
    /// The last process that matched in this boot.
    pub last_process: Option<Process>,
}

impl Memory {
    pub async fn load(store: &Store, name: &str, config: &Consumer) -> Result<Self, Obstacle> {
        let stored = store.load::<Self>(&file_name(name)).await.map_err(record_unreadable)?;
        let boot_id = boot_id();
        // No process outlives a boot, and a lease runs out by itself.
        let stored = stored.filter(|stored| stored.boot_id == boot_id).unwrap_or_default();
        let (identity_key, restart_key) = (config.identity_key.clone(), restart_key(config));
        let history = if stored.identity_key == identity_key { stored.history } else { History::default() };
        // A corrected config may restart the same process again.
        let attempt = stored.attempt.filter(|_| stored.restart_key == restart_key);
        let last_process = stored.last_process.filter(|_| stored.restart_key.starts_with(&config.process));
        Ok(Self { boot_id, identity_key, history, restart_key, attempt, last_process })
    }

    pub async fn save(&self, store: &Store, name: &str) -> io::Result<()> {
        store.save(&file_name(name), self).await
    }
}

fn restart_key(config: &Consumer) -> Vec<String> {
    let method = match config.restart.as_ref().map(|restart| &restart.method) {
        Some(Method::Signal(signal)) => vec![signal.to_string()],
        Some(Method::Command(hook)) => [&hook.program].into_iter().chain(&hook.arguments).cloned().collect(),
        None => Vec::new(),
    };
    [config.process.clone(), method].concat()
}

fn file_name(name: &str) -> String {
    format!("consumer-{name}")
}
