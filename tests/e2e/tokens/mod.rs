//! Tokens, against the IMDS simulator.

pub mod endpoint;
pub mod handing_over;
mod imds;
mod large_replies;
mod on_change;
mod outages;
mod pinned;
pub mod publishing;
