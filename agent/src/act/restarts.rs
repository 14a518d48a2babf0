//! The restarts that the agent has begun on this host, for all sections to see.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::duration::MINUTE;
use crate::host::clock::{Uptime, boot_id};
use crate::host::process::Process;
use crate::host::store::Store;

const NAME: &str = "restarts";

/// After a member serves again, the API server and the other members take a moment to connect to it.
pub const RECONNECT_TIME: Duration = Duration::from_secs(15);

/// Held from reading the list until it is stored again.
static UPDATE: Mutex<()> = Mutex::const_new(());

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub consumer: String,
    pub process: Process,
    /// The client ports of the etcd member that the process runs.
    pub etcd_ports: Vec<u16>,
    /// When the restart ended, or else when its time is up.
    pub until: Uptime,
}

#[derive(Serialize, Deserialize)]
struct List {
    boot_id: String,
    entries: Vec<Entry>,
}

/// The restarts that were within their time at `moment`, or began later.
pub async fn since(store: &Store, moment: Uptime) -> impl Iterator<Item = Entry> {
    load(store).await.unwrap_or_default().into_iter().filter(move |entry| moment < entry.until)
}

/// The restart of `process` by another consumer than `consumer`.
pub async fn by_another(store: &Store, consumer: &str, process: Process) -> io::Result<Option<Entry>> {
    Ok(load(store).await?.into_iter().find(|entry| entry.process == process && entry.consumer != consumer))
}

/// Adds `new`, unless another consumer is restarting the same process. It then returns that one's name.
pub async fn begin(store: &Store, new: Entry) -> io::Result<Option<String>> {
    let _update = UPDATE.lock().await;
    let mut entries = load(store).await?;
    entries.retain(|entry| entry.consumer != new.consumer);
    if let Some(other) = entries.iter().find(|entry| entry.process == new.process) {
        return Ok(Some(other.consumer.clone()));
    }
    entries.push(new);
    save(store, entries).await.map(|()| None)
}

/// Ends the restart of `consumer`. If its process still runs, another consumer may now restart it.
pub async fn end(store: &Store, consumer: &str) -> io::Result<()> {
    let _update = UPDATE.lock().await;
    let mut entries = load(store).await?;
    entries.retain(|entry| entry.consumer != consumer || !entry.process.is_running());
    for entry in entries.iter_mut().filter(|entry| entry.consumer == consumer) {
        entry.until = entry.until.min(Uptime::now() + RECONNECT_TIME);
    }
    save(store, entries).await
}

async fn load(store: &Store) -> io::Result<Vec<Entry>> {
    let list = store.load::<List>(NAME).await?;
    Ok(list.filter(|list| list.boot_id == boot_id()).map(|list| list.entries).unwrap_or_default())
}

async fn save(store: &Store, mut entries: Vec<Entry>) -> io::Result<()> {
    // A check that began during a restart may ask about it a little later.
    entries.retain(|entry| entry.process.is_running() || Uptime::now() < entry.until + MINUTE);
    store.save(NAME, &List { boot_id: boot_id(), entries }).await
}
