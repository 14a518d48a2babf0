//! `[backup.NAME]`

mod directory;
mod real;
mod scripted;
mod scripted_swift;
pub mod stores;
