//! One writer at a time for each file, whatever names lead to it. Two would share its draft, and
//! one could rename the other's into place half written.

use std::sync::{Condvar, Mutex, PoisonError};

use super::Place;
use crate::host::lock;

// Not `flock`, since any user who can read the directory could then hold up its files.
static LOCKED: Mutex<Vec<Place>> = Mutex::new(Vec::new());
static FREED: Condvar = Condvar::new();

pub(super) struct WriteLock(Place);

impl WriteLock {
    pub fn acquire(place: Place) -> Self {
        let free = FREED.wait_while(lock(&LOCKED), |locked| locked.contains(&place));
        free.unwrap_or_else(PoisonError::into_inner).push(place.clone());
        Self(place)
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        lock(&LOCKED).retain(|place| *place != self.0);
        FREED.notify_all();
    }
}
