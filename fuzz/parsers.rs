#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("FUZZ_SCRATCH").expect("start this with fuzz/run").into());

libfuzzer_sys::fuzz_target!(|input: &[u8]| hostkeel::fuzz::parse(&SCRATCH, input));
