//! Reports as Restarting the faults that an agent's own restart of an etcd member is bound to cause.

use url::Url;

use crate::act::restarts;
use crate::health::{Reason, Verdict};
use crate::host::clock::Uptime;
use crate::host::store::Store;
use crate::remote::quote;
use crate::watch::etcd::config::Etcd;

/// `began` is when the look did.
pub async fn excuse_etcd(verdict: Verdict, etcd: &Etcd, store: &Store, began: Uptime) -> Verdict {
    let port = etcd.url.port_or_known_default().unwrap_or_default();
    let verdict = excuse(verdict, Reason::Unhealthy, async || {
        let entry = restarts::since(store, began).await.find(|entry| entry.etcd_ports.contains(&port))?;
        Some(format!("consumer:{} is restarting this member", entry.consumer))
    });
    excuse(verdict.await, Reason::MemberDown, async || {
        let stop = etcd.client().await.ok()?.planned_restart().await?;
        Some(format!("the agent on {} is restarting its member", quote(&stop.host, &[])))
    })
    .await
}

/// An API server that uses only this host's member is not ready while that is down.
pub async fn excuse_api_server(verdict: Verdict, url: &Url, store: &Store, began: Uptime) -> Verdict {
    if !["/readyz", "/livez", "/healthz"].contains(&url.path()) {
        return verdict;
    }
    excuse(verdict, Reason::BadStatus, async || {
        let entry = restarts::since(store, began).await.find(|entry| !entry.etcd_ports.is_empty())?;
        Some(format!("consumer:{} is restarting this host's etcd member", entry.consumer))
    })
    .await
}

/// Replaces the fault `reason`, if the verdict has it and `restart` describes one.
async fn excuse(
    mut verdict: Verdict,
    reason: Reason,
    restart: impl AsyncFnOnce() -> Option<String>,
) -> Verdict {
    let mut faults = std::mem::take(&mut verdict.others);
    faults.insert(0, verdict.clone());
    if let Some(fault) = faults.iter_mut().find(|fault| fault.reason == reason)
        && let Some(restart) = restart().await
    {
        let hint = "Wait, and restart no other control-plane node until this has cleared";
        *fault = Verdict::new(Reason::Restarting, format!("{restart}: {}", fault.message), hint);
    }
    Verdict::worst(faults).unwrap_or(verdict)
}
