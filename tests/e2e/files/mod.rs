//! Copies that the agent keeps.

mod repair;
mod slips;
mod source;

use std::fs;
use std::path::Path;

use hostkeel_tests::wait;

const CA: &str = "file:ca";
const TARGET: &str = "run/files/ca.crt";
const CONFIG: &str = "[file.ca]\nsource = 'source'\ntargets = ['run/files/ca.crt']\n";

#[track_caller]
fn await_content(path: &Path, content: &str) {
    wait::until("the target holds the content", || {
        fs::read_to_string(path).is_ok_and(|read| read == content)
    });
}
