//! This node's own record of its turn for maintenance. It needs no etcd, and outlives a reboot.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::duration::MINUTE;
use crate::host::store::Store;

const NAME: &str = "maintenance";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maintenance {
    pub since: Timestamp,
    /// When the turn lapses.
    pub until: Timestamp,
}

pub async fn set(store: &Store, maintenance: Option<Maintenance>) -> io::Result<()> {
    store.save(NAME, &maintenance).await
}

/// Absent once the turn has lapsed. A record that cannot be read excuses nothing.
pub async fn current(store: &Store) -> Option<Maintenance> {
    let stored = store.load::<Option<Maintenance>>(NAME).await.ok()??;
    // A clock that comes up far behind after the reboot must not make the turn last longer.
    let now = Timestamp::now();
    stored.filter(|turn| turn.since < now + 5 * MINUTE && now < turn.until)
}
