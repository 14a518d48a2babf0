//! What a consumer's watcher knows from before the agent last started.

use std::io;

use serde::{Deserialize, Serialize};

use super::history::History;
use crate::act::restart::{Attempt, Obstacle};
use crate::host::clock::boot_id;
use crate::host::store::Store;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    boot_id: String,
    /// The name of the token that `history` is of.
    token: String,
    pub history: History,
    pub attempt: Option<Attempt>,
}

impl Memory {
    pub async fn load(store: &Store, name: &str, token: &str) -> Result<Self, Obstacle> {
        let stored = store.load::<Self>(&file_name(name)).await.map_err(|error| {
            let cause = format!("cannot tell whether a restart is under way: {error}");
            Obstacle::new(cause, "Check the disk under state_dir, and delete that file if it is damaged")
        })?;
        let boot_id = boot_id();
        // No process outlives a boot, and a lease runs out by itself.
        let stored = stored.filter(|stored| stored.boot_id == boot_id).unwrap_or_default();
        let history = if stored.token == token { stored.history } else { History::default() };
        Ok(Self { boot_id, token: token.into(), history, attempt: stored.attempt })
    }

    pub async fn save(&self, store: &Store, name: &str) -> io::Result<()> {
        store.save(&file_name(name), self).await
    }
}

fn file_name(name: &str) -> String {
    format!("consumer-{name}")
}
