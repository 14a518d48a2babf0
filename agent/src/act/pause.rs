//! The operator's switch that holds back every hook and restart.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::duration::SECOND;
use crate::host::store::Store;

const NAME: &str = "pause";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// Where it is absent, the pause lasts until `resume`.
    pub until: Option<Timestamp>,
}

pub async fn set(store: &Store, pause: Option<Pause>) -> io::Result<()> {
    store.save(NAME, &pause).await
}

pub async fn current(store: &Store) -> io::Result<Option<Pause>> {
    let pause: Option<Pause> = store.load(NAME).await?.flatten();
    Ok(pause.filter(|pause| pause.until.is_none_or(|until| Timestamp::now() < until)))
}

/// Waits out a pause, and tells whether there was one. An unreadable disk is no pause: that is
/// when a hook matters most.
pub async fn wait_out(store: &Store) -> bool {
    let mut waited = false;
    while let Ok(Some(_)) = current(store).await {
        tokio::time::sleep(SECOND).await;
        waited = true;
    }
    waited
}
