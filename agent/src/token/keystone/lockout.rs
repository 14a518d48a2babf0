//! The wait after a refused password.

use std::path::Path;

use crate::host::store::Store;

pub struct Lockout {}

impl Lockout {
    pub fn new(_runtime_dir: &Path, _store: Store) -> Self {
        Self {}
    }
}
