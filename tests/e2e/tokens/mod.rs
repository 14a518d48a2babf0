//! Tokens, against the IMDS simulator.

mod endpoint;
pub mod handing_over;
mod imds;
mod outages;
mod publishing;
