//! Kubernetes' encryption at rest: whether the API server's keys open the values in etcd or in a snapshot.

mod cipher;
mod keys;
mod resource;
mod tally;
#[cfg(test)]
mod tests;

pub use keys::{Keys, Unreadable, is_encrypted};
pub use resource::{REGISTRY, Resource};
pub use tally::Tally;

/// This much of a stored value holds `k8s:enc:PROVIDER:VERSION:NAME:`, the nonce and the first block.
pub const HEAD: usize = 300;
