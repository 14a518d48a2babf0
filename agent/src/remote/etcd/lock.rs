//! The lock that lets one host at a time restart a program.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Client;
use super::wire::{Grant, Transaction, encode};
use crate::remote::{Error, quote};

/// One for the whole cluster, whatever each host calls its sections. Kubernetes keeps to `/registry`.
const KEY: &str = "/hostkeel/restart-lock";

/// The lock ends with its lease, so releasing it can never release a later holder's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease(u64);

impl Client {
    pub async fn lock_holder(&self) -> Result<Option<String>, Error> {
        let holder = self.get(KEY).await?.entries.first().map(|entry| entry.head(300)).transpose()?;
        Ok(holder.map(|holder| quote(&String::from_utf8_lossy(&holder), &[])))
    }

    /// Takes the lock for at least `term`, with no keep-alive. `None` if another has it.
    pub async fn lock(&self, holder: &str, term: Duration) -> Result<Option<Lease>, Error> {
        let seconds = term.as_secs() + 1;
        let grant: Grant = self.call("lease/grant", json!({"TTL": seconds})).await?;
        if grant.id == 0 || grant.seconds < seconds {
            return Err(Error::Failed(format!("etcd grants no lease of {seconds}s")));
        }
        let (key, lease) = (encode(KEY), Lease(grant.id));
        let if_free = json!({
            "compare": [{"key": key, "target": "CREATE", "result": "EQUAL", "create_revision": "0"}],
            "success": [{"request_put": {"key": key, "value": encode(holder), "lease": grant.id.to_string()}}],
        });
        match self.call("kv/txn", if_free).await {
            Ok(Transaction { succeeded: true }) => Ok(Some(lease)),
            outcome => {
                // A transaction that timed out may have been committed all the same.
                let _ = self.unlock(lease).await;
                outcome.map(|_| None)
            }
        }
    }

    pub async fn unlock(&self, Lease(id): Lease) -> Result<(), Error> {
        match self.call::<IgnoredAny>("lease/revoke", json!({"ID": id.to_string()})).await {
            // The lease has run out.
            Err(error) if error.status() == Some(404) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
