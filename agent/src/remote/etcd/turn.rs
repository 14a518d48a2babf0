//! The cluster's one turn for maintenance.
//!
//! Whoever has the turn holds the restart lock, so that every release of the agent waits for it. A second key on the
//! same lease says whose turn it is.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::lock::{KEY, if_free, if_held, put};
use super::wire::encode;
use super::{Client, Lease, Range};
use crate::remote::Error;

const TURN_KEY: &str = "/hostkeel/restart-lock/maintenance";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    #[serde(flatten)]
    pub holder: Holder,
    /// etcd renews every lease at an election, so the lease may outlast this time.
    pub until: Timestamp,
    pub lease: Lease,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    /// Absent if the node runs no member.
    pub member: Option<u64>,
    pub host: String,
}

impl Holder {
    /// Host names need not be unique, so one counts only for a node without a member.
    pub fn is(&self, other: &Self) -> bool {
        self.member == other.member && (self.member.is_some() || self.host == other.host)
    }
}

impl Client {
    /// From the member's own copy, so it needs no quorum.
    pub async fn turn(&self) -> Result<Option<Turn>, Error> {
        let reply: Range =
            self.call("kv/range", json!({"key": encode(TURN_KEY), "serializable": true})).await?;
        let Some(entry) = reply.entries.first() else { return Ok(None) };
        Ok(serde_json::from_slice(&entry.head(1000)?).ok())
    }

    /// Takes the turn for `term`, in place of the `earlier` turn of the same holder. `None` if another has the lock.
    pub async fn take_turn(
        &self,
        holder: &Holder,
        term: Duration,
        earlier: Option<&Turn>,
    ) -> Result<Option<Turn>, Error> {
        let turn =
            Turn { holder: holder.clone(), until: Timestamp::now() + term, lease: self.grant(term).await? };
        let words = format!("{}, for maintenance until {:.0}", holder.host, turn.until);
        let transaction = json!({
            "compare": [earlier.map_or_else(if_free, |earlier| if_held(earlier.lease))],
            "success": [put(KEY, &words, turn.lease), put(TURN_KEY, &json!(turn).to_string(), turn.lease)],
        });
        Ok(self.commit_or_revoke(transaction, turn.lease).await?.then_some(turn))
    }
}
