//! What the agent does to other programs.

pub mod hook;
pub mod maintenance;
pub mod pause;
pub mod restarts;
pub mod silence;
