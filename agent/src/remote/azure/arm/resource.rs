//! The few fields that are read, of all kinds of resource.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    #[serde(deserialize_with = "or_default")]
    pub id: String,
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    pub etag: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub properties: Box<Properties>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Properties {
    /// Of a route or a subnet.
    pub address_prefix: Option<String>,
    pub address_prefixes: Option<Vec<String>>,
    pub next_hop_type: Option<String>,
    pub next_hop_ip_address: Option<String>,
    /// Those that a route table is attached to.
    pub subnets: Option<Vec<Resource>>,
    /// Of a NIC; or, as bare ids, all those in a subnet.
    pub ip_configurations: Option<Vec<Resource>>,
    #[serde(rename = "frontendIPConfigurations")]
    pub frontend_ip_configurations: Option<Vec<Resource>>,
    /// Of an IP configuration.
    #[serde(rename = "privateIPAddress")]
    pub private_ip_address: Option<String>,
    pub subnet: Option<Resource>,
    /// Of a scale set.
    pub orchestration_mode: Option<String>,
    delegations: Option<Vec<IgnoredAny>>,
    service_association_links: Option<Vec<IgnoredAny>>,
    ip_configuration_profiles: Option<Vec<IgnoredAny>>,
    #[serde(rename = "applicationGatewayIPConfigurations")]
    application_gateway_ip_configurations: Option<Vec<IgnoredAny>>,
}

impl Properties {
    /// Whether a service takes addresses from this subnet that no listing shows.
    pub fn hosts_a_service(&self) -> bool {
        let users = [
            &self.delegations,
            &self.service_association_links,
            &self.ip_configuration_profiles,
            &self.application_gateway_ip_configurations,
        ];
        users.into_iter().flatten().any(|users| !users.is_empty())
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
