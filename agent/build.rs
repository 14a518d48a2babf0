//! Puts the functions that the daemon runs side by side, in a release build.
//!
//! The kernel maps code 64 KiB at a time, so scattered functions would bring nearly the whole binary into memory.
//! A list that is out of date costs only memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=function-order.ld");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo::rustc-link-arg-bins=-Wl,-T,{}/function-order.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
