//! The lock that lets one host at a time restart a program.
//!
//! The lock has a lease, so it ends if its agent dies. A member that was told to stop can take longer
//! than any lease, so it is recorded in a second key, which has none.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Client;
use super::wire::{Grant, Range, Transaction, encode};
use crate::duration::MINUTE;
use crate::remote::{Error, quote};

/// One for the whole cluster, whatever each host calls its sections. Kubernetes keeps to `/registry`.
pub(super) const KEY: &str = "/hostkeel/restart-lock";

/// Below the lock's key, so that `etcdctl del --prefix` removes all of them.
const STOP_KEY: &str = "/hostkeel/restart-lock/stopping";

/// The member that was last told to stop.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stop {
    pub member: u64,
    pub host: String,
    /// An etcd process that started later than this, by that host's clock, is the new one.
    pub since: Timestamp,
    /// When the restart's time is up.
    pub until: Timestamp,
}

/// The lock ends with its lease, so releasing it can never release a later holder's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease(pub u64);

impl Client {
    pub async fn lock_holder(&self) -> Result<Option<String>, Error> {
        let holder = self.get(KEY).await?.entries.first().map(|entry| entry.head(300)).transpose()?;
        Ok(holder.map(|holder| quote(&String::from_utf8_lossy(&holder), &[])))
    }

    /// Takes the lock for at least `term`, with no keep-alive. `None` if another has it.
    pub async fn lock(&self, holder: &str, term: Duration) -> Result<Option<Lease>, Error> {
        let lease = self.grant(term).await?;
        let transaction = json!({"compare": [if_free()], "success": [put(KEY, holder, lease)]});
        Ok(self.commit_or_revoke(transaction, lease).await?.then_some(lease))
    }

    pub(super) async fn grant(&self, term: Duration) -> Result<Lease, Error> {
        let seconds = term.as_secs() + 1;
        let grant: Grant = self.call("lease/grant", json!({"TTL": seconds})).await?;
        if grant.id == 0 || grant.seconds < seconds {
            return Err(Error::Failed(format!("etcd grants no lease of {seconds}s")));
        }
        Ok(Lease(grant.id))
    }

    pub(super) async fn commit_or_revoke(&self, transaction: Value, lease: Lease) -> Result<bool, Error> {
        let outcome = self.call::<Transaction>("kv/txn", transaction).await.map(|reply| reply.succeeded);
        if !matches!(outcome, Ok(true)) {
            // A transaction that timed out may have been committed all the same.
            let _ = self.unlock(lease).await;
        }
        outcome
    }

    /// Records `stop`. False if the lock of `lease` has ended, since another host may then hold it.
    pub async fn record_stop(&self, lease: Lease, stop: &Stop) -> Result<bool, Error> {
        let transaction = json!({
            "compare": [if_held(lease)],
            "success": [{"request_put": {"key": encode(STOP_KEY), "value": encode(json!(stop).to_string())}}],
        });
        Ok(self.call::<Transaction>("kv/txn", transaction).await?.succeeded)
    }

    pub async fn last_stop(&self) -> Result<Option<Stop>, Error> {
        parse_stop(&self.get(STOP_KEY).await?)
    }

    /// Ends the record after `delay`, if it is of the member that this client talks to.
    pub async fn clear_own_stop(&self, delay: Duration) -> Result<(), Error> {
        let reply = self.get(STOP_KEY).await?;
        let own = parse_stop(&reply).ok().flatten().filter(|stop| stop.member == reply.header.member_id);
        let Some(stop) = own else { return Ok(()) };
        let (key, value) = (encode(STOP_KEY), encode(json!(stop).to_string()));
        let clear = if delay.is_zero() {
            json!({"request_delete_range": {"key": key}})
        } else {
            let grant: Grant = self.call("lease/grant", json!({"TTL": delay.as_secs()})).await?;
            json!({"request_put": {"key": key, "value": value, "lease": grant.id.to_string()}})
        };
        let if_unchanged = json!({
            "compare": [{"key": key, "target": "VALUE", "result": "EQUAL", "value": value}],
            "success": [clear],
        });
        self.call::<IgnoredAny>("kv/txn", if_unchanged).await.map(drop)
    }

    /// The restart that some host's agent is making, while it is within its time. It needs no quorum.
    pub async fn planned_restart(&self) -> Option<Stop> {
        let reply =
            self.call("kv/range", json!({"key": encode(STOP_KEY), "serializable": true})).await.ok()?;
        // A host whose clock is far ahead must not excuse its member for long.
        let now = Timestamp::now();
        parse_stop(&reply).ok()?.filter(|stop| stop.since < now + MINUTE && now < stop.until)
    }

    pub async fn unlock(&self, Lease(id): Lease) -> Result<(), Error> {
        match self.call::<IgnoredAny>("lease/revoke", json!({"ID": id.to_string()})).await {
            // The lease has run out.
            Err(error) if error.status() == Some(404) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

pub(super) fn if_free() -> Value {
    json!({"key": encode(KEY), "target": "CREATE", "result": "EQUAL", "create_revision": "0"})
}

pub(super) fn if_held(Lease(id): Lease) -> Value {
    json!({"key": encode(KEY), "target": "LEASE", "result": "EQUAL", "lease": id.to_string()})
}

pub(super) fn put(key: &str, value: &str, Lease(id): Lease) -> Value {
    json!({"request_put": {"key": encode(key), "value": encode(value), "lease": id.to_string()}})
}

fn parse_stop(reply: &Range) -> Result<Option<Stop>, Error> {
    let Some(entry) = reply.entries.first() else { return Ok(None) };
    let damaged = |_| Error::Failed(format!("{STOP_KEY} is damaged, or from a later release; delete it"));
    serde_json::from_slice(&entry.head(1000)?).map(Some).map_err(damaged)
}
