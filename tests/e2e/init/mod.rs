//! `hostkeel init`, and the example configs.

mod examples;
mod found;
mod trees;
mod write;
