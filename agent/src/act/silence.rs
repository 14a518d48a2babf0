//! Holds back one subject's pages for a time.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;

use crate::config::Subject;
use crate::host::store::Store;

const NAME: &str = "silences";

/// Each silenced subject, and when that ends.
pub type Silences = BTreeMap<Subject, Timestamp>;

/// If the file is damaged, nothing is silenced.
pub async fn current(store: &Store) -> Silences {
    let mut all: Silences = store.load_or_recall(NAME).await.ok().flatten().unwrap_or_default();
    all.retain(|_, until| Timestamp::now() < *until);
    all
}

pub async fn set(store: &Store, subjects: Vec<Subject>, until: Timestamp) -> io::Result<()> {
    let mut all = current(store).await;
    all.extend(subjects.into_iter().map(|subject| (subject, until)));
    store.save_to_recall(NAME, &all).await
}
