//! `[cloud_routes.NAME]`

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;
use url::Url;

use crate::config::{BadKey, FilePath, HttpUrl, Period, Prefix, Tls, bad_key, require};
use crate::duration::MINUTE;
use crate::remote;
use crate::remote::azure::cloud::Cloud;
use crate::token::config::Issuer;
use crate::watch::kubernetes::Cluster;
use crate::watch::{Config, Context, Driver, Kind, Section};

const TABLE_ID: &str = "/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Network/routeTables/NAME";

#[derive(Clone, Debug, PartialEq)]
pub struct CloudRoutes {
    pub token: String,
    /// Nothing outside these prefixes is judged or deleted.
    pub within: Vec<IpNet>,
    pub place: Place,
    /// Whose Nodes the routes are compared with.
    pub nodes: Option<Cluster>,
    pub every: Duration,
    pub grace: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Azure(Box<RouteTable>),
    Neutron { router: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct RouteTable {
    pub subscription: String,
    pub group: String,
    pub name: String,
    /// Absent if neither the config nor the token tells the cloud.
    pub arm_url: Option<Url>,
    pub tls: Tls,
}

/// Finds routes to deleted VMs in the cloud's route table. Only `hostkeel routes prune` deletes them.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// The name of a token section.
    token: String,
    /// Nothing outside these prefixes is judged or deleted.
    within: Vec<Prefix>,
    /// Azure: the route table's whole resource id.
    route_table: Option<String>,
    /// Azure: the address of Resource Manager. The default follows from the token's `resource`, except on Azure Stack.
    arm_url: Option<HttpUrl>,
    /// Azure: the CA certificates of `arm_url`. The default is the system's.
    ca: Option<FilePath>,
    /// OpenStack: the router's id.
    router: Option<String>,
    /// Also compares the routes with the Nodes' podCIDRs and addresses. It needs `[kubernetes]`.
    #[serde(default)]
    nodes: bool,
    /// The time between checks.
    #[serde_inline_default(Period(5 * MINUTE))]
    every: Period,
    /// How long a route must be stale or missing, or the table detached, before it is reported.
    #[serde_inline_default(10 * MINUTE)]
    grace: Duration,
}

impl Kind for CloudRoutes {
    const NAME: &'static str = "cloud_routes";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let issuer = &config.token(&keys.token).map_err(|why| bad_key("token", why))?.issuer;
        let place = match (&keys.route_table, &keys.router) {
            (Some(id), None) => Place::Azure(route_table(&keys, id, issuer)?.into()),
            (None, Some(id)) => router(&keys, id)?,
            _ => {
                return Err(bad_key(
                    "route_table",
                    "give either `route_table` for Azure or `router` for Neutron",
                ));
            }
        };
        let Keys { token, within, every: Period(every), grace, nodes, .. } = keys;
        let nodes = nodes.then(|| Cluster::of(config, "nodes")).transpose()?;
        match place {
            Place::Azure(_) => require(matches!(issuer, Issuer::Azure(_)), "token", "must be an Azure token"),
            Place::Neutron { .. } => {
                require(matches!(issuer, Issuer::Keystone(_)), "token", "must be a Keystone token")
            }
        }?;
        require(!within.is_empty(), "within", "must hold a prefix")?;
        Ok(Self { token, within: within.iter().map(|prefix| prefix.0).collect(), place, nodes, every, grace })
    }
}

impl Section for CloudRoutes {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        let table = super::Table::new(self.clone(), &context);
        let section = driver.name().into();
        driver.drive(super::CloudRoutesWatcher { section, table })
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        self.nodes.iter().try_for_each(|cluster| cluster.validate().map(drop))?;
        match &self.place {
            Place::Azure(table) => match &table.arm_url {
                Some(url) => remote::tls::validate(url, &table.tls),
                None => Ok(vec![super::azure::NO_ADDRESS.into()]),
            },
            Place::Neutron { .. } => Ok(Vec::new()),
        }
    }
}

fn route_table(keys: &Keys, id: &str, issuer: &Issuer) -> Result<RouteTable, BadKey> {
    let steps: Vec<_> = id.trim_end_matches('/').split('/').collect();
    let fits = |(step, pattern): (&&str, &str)| match pattern {
        "ID" | "GROUP" | "NAME" => !["", ".", ".."].contains(step),
        _ => step.eq_ignore_ascii_case(pattern),
    };
    if steps.len() != TABLE_ID.split('/').count() || !steps.iter().zip(TABLE_ID.split('/')).all(fits) {
        return Err(bad_key("route_table", format_args!("must be a whole resource id: {TABLE_ID}")));
    }
    let of_token = || match issuer {
        Issuer::Azure(azure) => Cloud::with_resource_manager(&azure.resource)?.resource_manager.parse().ok(),
        Issuer::Keystone(_) => None,
    };
    Ok(RouteTable {
        subscription: steps[2].into(),
        group: steps[4].into(),
        name: steps[8].into(),
        arm_url: keys.arm_url.clone().map(|HttpUrl(url)| url).or_else(of_token),
        tls: Tls::trusting(keys.ca.clone()),
    })
}

fn router(keys: &Keys, id: &str) -> Result<Place, BadKey> {
    let azure_only = "applies only with `route_table`; Neutron's comes with the token";
    require(keys.arm_url.is_none(), "arm_url", azure_only)?;
    require(keys.ca.is_none(), "ca", azure_only)?;
    let is_id = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    require(is_id, "router", "must be the router's id, which `openstack router list` shows")?;
    Ok(Place::Neutron { router: id.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_its_own_cloud() {
        for (resource, expected) in [
            ("https://management.azure.com", Some("management.azure.com")),
            ("https://management.core.usgovcloudapi.net/", Some("management.usgovcloudapi.net")),
            ("https://management.chinacloudapi.cn/.default", Some("management.chinacloudapi.cn")),
            ("https://management.adfs.azurestack.local/1", None),
        ] {
            let text = format!(
                "[token.t]\nissuer = 'azure'\nresource = '{resource}'\n\
                 [cloud_routes.p]\ntoken = 't'\nwithin = '10.0.0.0/8'\nroute_table = '{TABLE_ID}'"
            );
            let config = Config::parse("/c.toml".as_ref(), &text).unwrap();
            let Place::Azure(table) = &config.get::<CloudRoutes>("p").unwrap().place else { panic!() };
            assert_eq!(table.arm_url.as_ref().and_then(Url::host_str), expected);
        }
    }

    #[test]
    fn the_place_must_be_whole_and_suit_the_token() {
        let read = |keys: &str| {
            let token = "[token.arm]\nissuer = 'azure'\nresource = 'https://management.azure.com/'";
            let text = format!("{token}\n[cloud_routes.pods]\ntoken = 'arm'\nwithin = '10.0.0.0/8'\n{keys}");
            Config::parse("/c.toml".as_ref(), &text).map(drop).map_err(|error| error.to_string())
        };
        assert_eq!(read(&format!("route_table = '{}/'", TABLE_ID.to_lowercase())), Ok(()));
        for (keys, complaint) in [
            (String::new(), "give either"),
            (format!("route_table = '{TABLE_ID}'\nrouter = 'r'"), "give either"),
            (format!("route_table = '{TABLE_ID}/routes/r'"), "whole resource id"),
            (format!("route_table = '{}'", TABLE_ID.replace("NAME", "..")), "whole resource id"),
            ("router = '../ports'".into(), "the router's id"),
            ("router = 'r'\narm_url = 'https://arm'".into(), "applies only with"),
            ("router = 'r'".into(), "must be a Keystone token"),
        ] {
            assert!(read(&keys).unwrap_err().contains(complaint), "{keys}");
        }
    }
}
