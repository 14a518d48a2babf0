//! Tokens, against the IMDS simulator.

mod endpoint;
mod handing_over;
mod imds;
mod outages;
mod publishing;
