//! What a client needs to know beside its Keystone token.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::Tls;
use crate::remote::Error;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cloud {
    /// Keystone's URL, ending in `/v3`.
    pub auth_url: String,
    pub user_id: String,
    pub project_id: Option<String>,
    pub region: Option<String>,
    pub interface: String,
    pub tls: Tls,
    /// By service type: its URL for our region and interface, or else what the catalog offers.
    pub endpoints: BTreeMap<String, Result<String, String>>,
}

impl Cloud {
    pub fn endpoint(&self, service_type: &str) -> Result<&str, Error> {
        let missing = || Error::Catalog(format!("Keystone's catalog has no {service_type} service"));
        let found = self.endpoints.get(service_type).ok_or_else(missing)?;
        found.as_deref().map_err(|why| Error::Catalog(why.clone()))
    }
}
