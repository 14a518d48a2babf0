//! Reports as Restarting the faults that an agent's own restart of an etcd member is bound to cause.
//!
//! `began` is when the look began, since the restart may have ended while it ran.

use crate::act::restarts;
use crate::health::{Fault, Reason};
use crate::host::clock::Uptime;
use crate::host::store::Store;
use crate::watch::etcd::config::Etcd;

/// Describes this agent's restart of the member, if there is one.
pub async fn of_member(etcd: &Etcd, store: &Store, began: Uptime) -> Option<String> {
    let port = etcd.url.port_or_known_default()?;
    let entry = restarts::since(store, began).await.find(|entry| entry.etcd_ports.contains(&port))?;
    Some(format!("consumer:{} is restarting this member", entry.consumer))
}

/// An API server that uses only this host's member is not ready while that is down.
pub async fn of_api_server(store: &Store, began: Uptime) -> Option<String> {
    let entry = restarts::since(store, began).await.find(|entry| !entry.etcd_ports.is_empty())?;
    Some(format!("consumer:{} is restarting this host's etcd member", entry.consumer))
}

pub fn excuse(fault: &Fault, restart: &str) -> Fault {
    let hint = "Wait, and restart no other control-plane node until this has cleared";
    Fault::new(Reason::Restarting, format!("{restart}: {}", fault.message), hint).with_key(&fault.key)
}
