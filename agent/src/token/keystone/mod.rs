//! Keystone as an issuer.

use std::path::Path;

use super::issuer::{Failure, FailureKind, Issuer};
use crate::config;
use crate::host::changes::Changes;
use crate::host::store::Store;
use crate::remote::{self, Issued};

pub(super) struct Keystone {}

impl Keystone {
    pub fn new(
        _config: config::token::Keystone,
        _runtime_dir: &Path,
        _store: Store,
        _changes: Changes,
    ) -> Self {
        Self {}
    }
}

impl Issuer for Keystone {
    fn identity(&self) -> Option<String> {
        None
    }

    async fn fetch(&mut self, _insist: bool) -> Result<Issued, Failure> {
        Err(Failure {
            kind: FailureKind::Other,
            message: "Keystone is not built yet".into(),
            hint: String::new(),
            retry_after: None,
        })
    }
}

/// For `validate`: reads the credentials and the files that they name, and gives any warnings.
pub fn validate(_config: &config::token::Keystone) -> Result<Vec<String>, remote::Error> {
    Err(remote::Error::Failed("Keystone is not built yet".into()))
}
