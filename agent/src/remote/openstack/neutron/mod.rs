//! Neutron: a router's routes, and the ports around it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use secrecy::SecretString;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use url::form_urlencoded;

use super::Cloud;
use super::session::{NEUTRON, Session};
use crate::remote::Error;

const PAGE_SIZE: &str = "500";
const MAX_PAGES: usize = 1000;
const PORT_FIELDS: [&str; 7] =
    ["id", "name", "network_id", "device_owner", "fixed_ips", "allowed_address_pairs", "binding:vif_type"];

#[derive(Deserialize)]
pub struct Route {
    pub destination: String,
    pub nexthop: String,
}

#[derive(Deserialize)]
pub struct Port {
    pub id: String,
    pub name: Option<String>,
    pub network_id: String,
    pub device_owner: Option<String>,
    pub fixed_ips: Vec<Address>,
    pub allowed_address_pairs: Option<Vec<Address>>,
    /// By default only an admin is shown this.
    #[serde(rename = "binding:vif_type")]
    pub vif_type: Option<String>,
}

#[derive(Deserialize)]
pub struct Address {
    pub ip_address: String,
    pub subnet_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Subnet {
    pub cidr: String,
    pub gateway_ip: Option<String>,
}

#[derive(Deserialize)]
pub struct Network {
    pub project_id: Option<String>,
    pub tenant_id: Option<String>,
    /// False for an owner who shares the network with only some projects.
    pub shared: Option<bool>,
    #[serde(default, rename = "router:external")]
    pub external: bool,
    /// By default only an admin is shown this.
    #[serde(rename = "provider:network_type")]
    pub network_type: Option<String>,
}

pub struct Neutron(Session);

impl Neutron {
    pub async fn new(secret: &SecretString, cloud: &Cloud) -> Result<Self, Error> {
        Session::new(NEUTRON, secret, cloud).await.map(Self)
    }

    pub async fn routes(&self, router: &str) -> Result<Vec<Route>, Error> {
        #[derive(Deserialize)]
        struct Reply {
            router: Router,
        }
        #[derive(Deserialize)]
        struct Router {
            routes: Vec<Route>,
        }
        Ok(self.0.get::<Reply>(&["routers", router], &[]).await?.router.routes)
    }

    /// Succeeds even if nothing matches, so spell `route` as Neutron does, and read the routes back.
    pub async fn remove(&self, router: &str, Route { destination, nexthop }: Route) -> Result<(), Error> {
        let body = json!({"router": {"routes": [{"destination": destination, "nexthop": nexthop}]}});
        self.0.put::<IgnoredAny>(&["routers", router, "remove_extraroutes"], &body).await.map(drop)
    }

    pub async fn subnet(&self, id: &str) -> Result<Subnet, Error> {
        #[derive(Deserialize)]
        struct Reply {
            subnet: Subnet,
        }
        Ok(self.0.get::<Reply>(&["subnets", id], &[]).await?.subnet)
    }

    pub async fn network(&self, id: &str) -> Result<Network, Error> {
        #[derive(Deserialize)]
        struct Reply {
            network: Network,
        }
        Ok(self.0.get::<Reply>(&["networks", id], &[]).await?.network)
    }

    /// Whether an RBAC policy gives another project access to the network.
    pub async fn has_rbac_policy(&self, network: &str) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Reply {
            rbac_policies: Vec<IgnoredAny>,
        }
        let reply: Reply =
            self.0.get(&["rbac-policies"], &[("object_id", network), ("fields", "id")]).await?;
        Ok(!reply.rbac_policies.is_empty())
    }

    /// Hands `each` every port that has this value in this field, a page at a time.
    pub async fn ports(
        &self,
        filter: (&str, &str),
        mut each: impl FnMut(Port) -> Result<(), Error>,
    ) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Page {
            ports: Vec<Port>,
            ports_links: Option<Vec<Link>>,
        }
        #[derive(Deserialize)]
        struct Link {
            rel: String,
            href: String,
        }
        let (mut marker, mut markers) = (None::<String>, BTreeSet::new());
        let hasher = RandomState::new();
        while markers.len() < MAX_PAGES {
            let mut query = vec![filter, ("limit", PAGE_SIZE)];
            query.extend(PORT_FIELDS.map(|field| ("fields", field)));
            query.extend(marker.as_deref().map(|marker| ("marker", marker)));
            let page: Page = self.0.get(&["ports"], &query).await?;
            page.ports.into_iter().try_for_each(&mut each)?;
            let Some(next) = page.ports_links.into_iter().flatten().find(|link| link.rel == "next") else {
                return Ok(());
            };
            // Only the marker is taken: behind a proxy, the link names the wrong host.
            let mut pairs =
                form_urlencoded::parse(next.href.split_once('?').unwrap_or_default().1.as_bytes());
            marker = pairs.find(|(key, _)| key == "marker").map(|(_, marker)| marker.into_owned());
            if !marker.clone().is_some_and(|marker| markers.insert(hasher.hash_one(marker))) {
                break;
            }
        }
        Err(Error::Failed(format!(
            "the listing of ports is cut short: its pages repeat, or are more than {MAX_PAGES}"
        )))
    }
}
