//! Tokens, against the IMDS simulator.

mod endpoint;
pub mod handing_over;
mod imds;
mod large_replies;
mod outages;
mod publishing;
