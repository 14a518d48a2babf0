//! The daemon as a whole, and the commands that talk to it.

mod bounds;
mod commands;
mod docs;
mod hooks;
mod on_call;
mod pages;
mod reload;
mod reports;
mod restart;
mod secrets;
mod state;
mod ticket;
