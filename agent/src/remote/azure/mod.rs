//! Azure.

pub mod arm;
pub mod blob;
pub mod cloud;
mod cloud_config;
pub mod credentials;
pub mod entra;
pub mod graph;
pub mod imds;
mod sdk;

pub use cloud_config::CloudConfig;
