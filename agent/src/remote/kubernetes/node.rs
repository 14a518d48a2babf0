//! The few fields that are read of a Node.

use serde::Deserialize;

use super::meta::Metadata;
use super::{Api, Resource};
use crate::remote::Error;

pub const NODES: Resource = Resource::core("nodes");
pub const NODE_STATUS: Resource = Resource::core("nodes/status");

#[derive(Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
pub struct Spec {
    #[serde(rename = "podCIDR")]
    pub pod_cidr: Option<String>,
    #[serde(default, rename = "podCIDRs")]
    pub pod_cidrs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub addresses: Vec<Address>,
    pub conditions: Vec<Condition>,
    pub volumes_attached: Vec<AttachedVolume>,
}

#[derive(Deserialize)]
pub struct Address {
    /// It may be a host name.
    pub address: String,
}

#[derive(Deserialize)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize)]
pub struct AttachedVolume {
    pub name: String,
}

impl Node {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }
}

/// A cluster has Nodes, so an empty listing is an error and no evidence that they are gone.
pub async fn list(api: &Api, each: impl FnMut(Node) -> Result<(), Error>) -> Result<usize, Error> {
    match api.list(&NODES.all(), each).await? {
        0 => Err(Error::Failed("the API server lists no Node".into())),
        count => Ok(count),
    }
}
