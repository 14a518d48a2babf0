//! Keeps tokens fresh, and hands them out.

mod handle;
mod issuer;
pub mod keystone;
mod lifetime;

pub use handle::{CallError, Handle, Tokens};
pub use lifetime::Token;
