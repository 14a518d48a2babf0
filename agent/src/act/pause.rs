//! The operator's switch that holds back every hook, page and restart.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::duration::SECOND;
use crate::host::store::Store;

const NAME: &str = "pause";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// Where it is absent, the pause lasts until `resume`.
    pub until: Option<Timestamp>,
    /// The file cannot be understood, so there may or may not be a pause.
    #[serde(skip)]
    pub is_assumed: bool,
}

pub async fn set(store: &Store, pause: Option<Pause>) -> io::Result<()> {
    store.save_to_recall(NAME, &pause).await
}

pub async fn current(store: &Store) -> io::Result<Option<Pause>> {
    match store.load_or_recall::<Option<Pause>>(NAME).await {
        Ok(pause) => {
            Ok(pause.flatten().filter(|pause| pause.until.is_none_or(|until| Timestamp::now() < until)))
        }
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Ok(Some(Pause { until: None, is_assumed: true }))
        }
        Err(error) => Err(error),
    }
}

/// Waits until a pause is over, and tells whether there was one. If nothing is known of a pause, a disk that
/// cannot be read is none: that is when a hook matters most.
pub async fn wait_out(store: &Store) -> bool {
    let mut waited = false;
    while let Ok(Some(_)) = current(store).await {
        tokio::time::sleep(SECOND).await;
        waited = true;
    }
    waited
}
