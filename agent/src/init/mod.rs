//! Finds what this node has, and writes a config for it.

mod cloud;
mod compose;
mod draft;
pub mod node;

pub use compose::compose;
