//! The sections that several installers need. Each function adds to the layout, or notes what it did not find.

pub mod backup;
pub mod cloud;
pub mod cluster;
pub mod etcd;
pub mod programs;
pub mod routes;
