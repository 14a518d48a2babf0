//! Kernel routes, in real network namespaces.

mod addresses;
mod host;
pub mod network;
mod next_hops;
