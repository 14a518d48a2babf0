//! Waiting for a condition.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, since it only runs out when a test fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `look` gives a value. On giving up, it shows the last `Err`.
#[track_caller]
pub fn for_value<T, E: Display>(mut look: impl FnMut() -> Result<T, E>) -> T {
    let (start, mut gap) = (Instant::now(), Duration::from_millis(2));
    loop {
        match look() {
            Ok(value) => return value,
            Err(why) => assert!(start.elapsed() < PATIENCE, "gave up waiting: {why}"),
        }
        sleep(gap);
        gap = (gap * 2).min(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    for_value(|| if holds() { Ok(()) } else { Err(what) });
}
