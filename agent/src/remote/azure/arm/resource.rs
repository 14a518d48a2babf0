//! The few fields that are read of each kind of resource.

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub struct Resource<Properties> {
    pub properties: Properties,
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub name: String,
    pub etag: Option<String>,
}

#[derive(Deserialize)]
pub struct Reference {
    pub id: String,
}

#[derive(Deserialize)]
pub struct RouteTable {
    /// Those that it is attached to.
    pub subnets: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub next_hop_type: String,
    pub next_hop_ip_address: Option<String>,
    pub address_prefix: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub address_prefix: Option<String>,
    pub address_prefixes: Option<Vec<String>>,
    /// Azure leaves this out when there are none, and also when there are many.
    pub ip_configurations: Option<Vec<Reference>>,
    delegations: Option<Vec<IgnoredAny>>,
    service_association_links: Option<Vec<IgnoredAny>>,
    ip_configuration_profiles: Option<Vec<IgnoredAny>>,
    #[serde(rename = "applicationGatewayIPConfigurations")]
    application_gateway_ip_configurations: Option<Vec<IgnoredAny>>,
}

impl Subnet {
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScaleSet {
    pub orchestration_mode: Option<String>,
}

/// A NIC, a load balancer, a firewall, or anything else that has addresses.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddressOwner {
    pub ip_configurations: Option<Vec<IpConfiguration>>,
    #[serde(rename = "frontendIPConfigurations")]
    pub frontend_ip_configurations: Option<Vec<IpConfiguration>>,
}

#[derive(Deserialize)]
pub struct IpConfiguration {
    pub id: Option<String>,
    pub properties: Option<Address>,
}

#[derive(Default, Deserialize)]
pub struct Address {
    /// An address, or a block of them such as `10.0.0.32/28`.
    #[serde(rename = "privateIPAddress")]
    pub private_ip_address: Option<String>,
    pub subnet: Option<Reference>,
}
