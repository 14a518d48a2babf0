//! What a consumer's watcher knows from before the agent last started.

use std::io;

use serde::{Deserialize, Serialize};

use super::history::History;
use crate::host::clock::boot_id;
use crate::host::store::Store;
use crate::watch::consumer::config::{Consumer, Method};
use crate::watch::consumer::restart::{Attempt, Obstacle};

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    boot_id: String,
    /// Whose tokens `history` is of.
    whose: String,
    pub history: History,
    /// The program and the way of restarting it that `attempt` is of.
    order: Vec<String>,
    pub attempt: Option<Attempt>,
}

impl Memory {
    pub async fn load(store: &Store, name: &str, config: &Consumer) -> Result<Self, Obstacle> {
        let stored = store.load::<Self>(&file_name(name)).await.map_err(|error| {
            let cause = format!("cannot tell whether a restart is under way: {error}");
            Obstacle::new(cause, "Check the disk under state_dir, and delete that file if it is damaged")
        })?;
        let boot_id = boot_id();
        // No process outlives a boot, and a lease runs out by itself.
        let stored = stored.filter(|stored| stored.boot_id == boot_id).unwrap_or_default();
        let (whose, order) = (config.whose.clone(), order(config));
        let history = if stored.whose == whose { stored.history } else { History::default() };
        // A corrected config gets a try of its own.
        let attempt = stored.attempt.filter(|_| stored.order == order);
        Ok(Self { boot_id, whose, history, order, attempt })
    }

    pub async fn save(&self, store: &Store, name: &str) -> io::Result<()> {
        store.save(&file_name(name), self).await
    }
}

fn order(config: &Consumer) -> Vec<String> {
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
