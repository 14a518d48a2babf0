//! Real services, as the tests start and use them.

pub mod azurite;
pub mod etcd;
pub mod openstack;
pub mod prometheus;
