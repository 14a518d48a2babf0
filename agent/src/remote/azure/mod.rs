//! Azure.

pub mod arm;
pub mod blob;
pub mod imds;
