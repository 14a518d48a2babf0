//! OpenStack.

mod cloud;
pub mod credentials;
pub mod keystone;
pub mod neutron;
mod session;
pub mod swift;
mod time;

pub use cloud::Cloud;
