//! The daemon as a whole, and the commands that talk to it.

mod commands;
mod docs;
mod hooks;
mod reload;
mod reports;
mod ticket;
