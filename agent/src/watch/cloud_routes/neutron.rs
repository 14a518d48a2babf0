//! A Neutron router.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::listing::{Listing, Route, Subnet};
use crate::remote::Error;
use crate::remote::openstack::neutron::{self, Network, Neutron, Port};
use crate::token::Token;

pub const RIGHTS: &str = "Check the id in `router`. The token needs the reader role in the router's project \
    (get_router, get_subnet, get_network, get_port); pruning needs the member role (remove_extraroutes), \
    and the extension extraroute-atomic";

/// A wider address pair lets a node send for its pods, and is not an address that it answers on.
const MOST_HOST_BITS: u8 = 8;

pub async fn look(router: &str, token: &Token) -> Result<Listing, Error> {
    let neutron = connect(token).await?;
    let mut listing = Listing { routes: list(&neutron, router).await?, ..Listing::default() };
    let mut attached: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let interface = |port: Port| {
        if port.device_owner.as_deref() != Some("network:router_gateway") {
            let subnets = port.fixed_ips.into_iter().filter_map(|address| address.subnet_id);
            attached.entry(port.network_id).or_default().extend(subnets);
        }
    };
    neutron.ports(("device_id", router), interface).await?;
    if attached.is_empty() {
        return Err(Error::Failed("Neutron lists no port of the router in any subnet".into()));
    }
    let project = token.cloud.as_ref().and_then(|cloud| cloud.project_id.as_deref());
    for (network, subnets) in attached {
        add_network(&neutron, &network, subnets, project, &mut listing).await?;
    }
    Ok(listing)
}

async fn add_network(
    neutron: &Neutron,
    id: &str,
    subnets: BTreeSet<String>,
    project: Option<&str>,
    listing: &mut Listing,
) -> Result<(), Error> {
    let mut prefixes = Vec::new();
    for id in subnets {
        let subnet = neutron.subnet(&id).await?;
        prefixes
            .push(subnet.cidr.parse().map_err(|_| Error::Failed(format!("the subnet {id} has no prefix")))?);
        // It may be a physical router, which has no port.
        let gateway = subnet.gateway_ip.and_then(|address| address.parse().ok());
        listing.holders.extend(gateway.map(|address| (address, "the subnet's gateway".into())));
    }
    let (mut count, mut sees_bindings) = (0_usize, false);
    let each = |port: Port| {
        count += 1;
        sees_bindings |= port.vif_type.is_some();
        let holder =
            format!("the port {}", port.name.as_ref().filter(|name| !name.is_empty()).unwrap_or(&port.id));
        listing
            .holders
            .extend(addresses(&port, &prefixes).into_iter().map(|address| (address, holder.clone())));
    };
    neutron.ports(("network_id", id), each).await?;
    if count == 0 {
        return Err(Error::Failed(format!("Neutron lists no port in the network {id}")));
    }
    let doubt = (!sees_every_port(&neutron.network(id).await?, project, sees_bindings)).then(|| {
        format!("the network {id} is shared, and only an admin is sure to see other projects' ports")
    });
    listing.subnets.extend(prefixes.into_iter().map(|prefix| Subnet { prefix, doubt: doubt.clone() }));
    Ok(())
}

fn addresses(port: &Port, subnets: &[IpNet]) -> Vec<IpAddr> {
    let all = port.fixed_ips.iter().chain(port.allowed_address_pairs.iter().flatten());
    let prefixes = all.filter_map(|address| {
        let text = &address.ip_address;
        text.parse::<IpAddr>().map(IpNet::from).ok().or_else(|| text.parse().ok())
    });
    let is_own = |prefix: &IpNet| {
        prefix.max_prefix_len() - prefix.prefix_len() <= MOST_HOST_BITS
            && subnets
                .iter()
                .any(|subnet| subnet.contains(prefix) && subnet.prefix_len() < prefix.prefix_len())
    };
    prefixes
        .filter(is_own)
        .flat_map(|prefix| prefix.hosts().chain([prefix.network(), prefix.broadcast()]))
        .collect()
}

fn sees_every_port(network: &Network, project: Option<&str>, sees_bindings: bool) -> bool {
    let is_admin = sees_bindings && network.network_type.is_some();
    let is_ours =
        project.is_some() && network.project_id.as_deref().or(network.tenant_id.as_deref()) == project;
    is_admin || is_ours && !network.shared && !network.external
}

pub async fn routes(router: &str, token: &Token) -> Result<Vec<Route>, Error> {
    list(&connect(token).await?, router).await
}

pub async fn delete(router: &str, token: &Token, route: &Route) -> Result<(), Error> {
    let route = neutron::Route { destination: route.prefix.clone(), nexthop: route.next_hop.clone() };
    connect(token).await?.remove(router, route).await
}

pub fn undo(router: &str, route: &Route) -> Vec<String> {
    let route = format!("destination={},gateway={}", route.prefix, route.next_hop);
    ["openstack", "router", "add", "route", "--route", &route, router].map(Into::into).into()
}

async fn connect(token: &Token) -> Result<Neutron, Error> {
    let cloud = token.cloud.as_ref().ok_or_else(|| Error::Failed("the token is not from Keystone".into()))?;
    Neutron::new(&token.secret, cloud).await
}

async fn list(neutron: &Neutron, router: &str) -> Result<Vec<Route>, Error> {
    let routes = neutron.routes(router).await?.into_iter();
    Ok(routes.map(|route| Route { prefix: route.destination, next_hop: route.nexthop, name: None }).collect())
}
