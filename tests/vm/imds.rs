//! The IMDS simulator as a program, for the VM. Each request gets a new token.
//!
//! Usage: imds ADDRESS LIFETIME_SECONDS

use hostkeel_tests::imds::{Behaviour, Imds};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, lifetime] = &arguments[..] else { panic!("usage: imds ADDRESS LIFETIME_SECONDS") };
    let lifetime = lifetime.parse().expect("the lifetime is a number");
    let _imds =
        Imds::start_on(address, Behaviour { lifetime, renew_before: i64::MAX, ..Behaviour::default() });
    loop {
        std::thread::park();
    }
}
