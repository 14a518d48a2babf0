//! What every object has. Annotations are never read: one of them can hold a copy of a Secret.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::Resource;
use crate::remote::Error;

pub const NAMESPACES: Resource = Resource::core("namespaces");
pub const EVENTS: Resource = Resource::core("events");

/// An item of a listing that asks only for metadata.
#[derive(Deserialize)]
pub struct Partial {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub uid: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// Counts the bytes that a check keeps from its listings.
pub struct Budget {
    what: &'static str,
    limit_mib: usize,
    used: usize,
}

impl Budget {
    pub fn new(what: &'static str, limit_mib: usize) -> Self {
        Self { what, limit_mib, used: 0 }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.used += bytes;
        if self.used > self.limit_mib << 20 {
            return Err(Error::TooLarge(format!(
                "the {} need more than the limit of {} MiB",
                self.what, self.limit_mib
            )));
        }
        Ok(())
    }
}
