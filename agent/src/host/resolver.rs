//! Looks up names. Callers share a lookup that is under way, so a dead name server costs one thread for each
//! name, and not one for each request.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::blocking::watcher_kind;
use super::{lock, unblock};

type Answer = Result<Vec<IpAddr>, Arc<io::Error>>;

/// The kind of watcher that asks, and the name. A token must not share a lookup that waits in the watchers' queue.
type Lookup = (Option<String>, String);

static UNDER_WAY: Mutex<BTreeMap<Lookup, watch::Receiver<Option<Answer>>>> = Mutex::new(BTreeMap::new());

pub async fn resolve(name: &str) -> io::Result<Vec<IpAddr>> {
    if let Ok(address) = name.parse() {
        return Ok(vec![address]);
    }
    let lookup = (watcher_kind(), name.to_owned());
    let mut answer = lock(&UNDER_WAY).entry(lookup.clone()).or_insert_with(|| start(lookup)).clone();
    let answer = answer.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
    answer.unwrap_or(Ok(Vec::new())).map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

fn start(lookup: Lookup) -> watch::Receiver<Option<Answer>> {
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(unblock(move || {
        let found = (lookup.1.as_str(), 0).to_socket_addrs();
        lock(&UNDER_WAY).remove(&lookup);
        sender.send(Some(found.map(|all| all.map(|socket| socket.ip()).collect()).map_err(Arc::new)))
    }));
    receiver
}
