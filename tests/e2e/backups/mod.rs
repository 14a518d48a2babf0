//! `[backup.NAME]`

mod cluster;
mod damage;
mod directory;
mod downloads;
mod evidence;
mod large_objects;
mod real;
mod s3;
mod scripted;
mod scripted_swift;
mod snapshots;
pub mod stores;
mod verify;
