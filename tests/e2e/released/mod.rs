//! The two promises: what users wrote against release 0.1.0 (commit 9f99ac7), and what it stored for them,
//! keeps working. These tests pass on that release too. Add to them, but never change what they expect.

mod commands;
mod configs;
mod reports;
mod second_release;
mod stored;

use std::fs;
use std::path::PathBuf;

use hostkeel_tests::agent::repository;
use serde_json::Value;

fn fixture(path: &str) -> PathBuf {
    repository("tests/e2e/released").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(fixture(path)).unwrap()
}

/// A later release may add fields, but must keep these and their values.
#[track_caller]
fn assert_has_fields(object: &Value, released: &Value) {
    for (name, value) in released.as_object().unwrap() {
        assert_eq!(object.get(name), Some(value), "`{name}` in {object}");
    }
}
