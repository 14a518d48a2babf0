//! Looks up names. Callers share a lookup that is under way, so a dead name server costs one thread for each
//! name, and not one for each request.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::blocking::on_a_thread;
use super::lock;

type Answer = Result<Vec<IpAddr>, Arc<io::Error>>;

static UNDER_WAY: Mutex<BTreeMap<String, watch::Receiver<Option<Answer>>>> = Mutex::new(BTreeMap::new());

pub async fn resolve(name: &str) -> io::Result<Vec<IpAddr>> {
    if let Ok(address) = name.parse() {
        return Ok(vec![address]);
    }
    let mut answer = lock(&UNDER_WAY).entry(name.into()).or_insert_with(|| start(name.into())).clone();
    let answer = answer.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
    answer.unwrap_or(Ok(Vec::new())).map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

fn start(name: String) -> watch::Receiver<Option<Answer>> {
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(on_a_thread(move || {
        let found = (name.as_str(), 0).to_socket_addrs();
        lock(&UNDER_WAY).remove(&name);
        sender.send(Some(found.map(|all| all.map(|socket| socket.ip()).collect()).map_err(Arc::new)))
    }));
    receiver
}
