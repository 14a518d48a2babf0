//! OpenStack.

mod cloud;
pub mod credentials;
pub mod keystone;
pub mod neutron;
mod session;
pub mod swift;

pub use cloud::Cloud;
