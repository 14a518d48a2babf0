//! What a client needs to know beside its Keystone token.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Tls;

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
    /// When the password or application credential ends, where Keystone tells.
    pub credential_expires_at: Option<Timestamp>,
}

impl Cloud {
    pub fn endpoint(&self, service_type: &str) -> Result<&str, String> {
        let missing = || Err(format!("Keystone's catalog has no {service_type} service"));
        self.endpoints.get(service_type).map_or_else(missing, |found| found.as_deref().map_err(String::clone))
    }
}
