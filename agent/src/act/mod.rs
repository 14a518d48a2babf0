//! What the agent does to other programs.

pub mod hook;
pub mod pause;
pub mod restarts;
