//! A Neutron router.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::listing::{Holder, Listing, MAX_SUBNETS, Route, parse_addresses, too_many_subnets};
use crate::remote::Error;
use crate::remote::openstack::neutron::{self, Neutron, Port};
use crate::token::Token;

pub const RIGHTS: &str = "Check the id in `router`. The token needs the reader role in the router's project \
    (get_router, get_subnet, get_network, get_port, get_rbac_policy); pruning needs the member role (remove_extraroutes), \
    and the extension extraroute-atomic";

/// A wider address pair lets a node send for its pods, and is not an address that it answers on.
const MAX_HOST_BITS: u8 = 8;

/// An id is a UUID.
const MAX_ID_BYTES: usize = 64;

pub async fn look(router: &str, token: &Token) -> Result<Listing, Error> {
    let neutron = connect(token).await?;
    let mut listing = Listing::new(list(&neutron, router).await?);
    let attached = attached_subnets(&neutron, router).await?;
    // Neutron takes no route on a router with no subnet, so the ports must be hidden from this token.
    if attached.is_empty() && !listing.routes.is_empty() {
        return Err(Error::Failed("Neutron lists no port of the router in any subnet".into()));
    }
    let project = token.cloud().and_then(|cloud| cloud.project_id.as_deref());
    for (network, subnets) in attached {
        add_network(&neutron, &network, subnets, project, &mut listing).await?;
    }
    Ok(listing)
}

/// The ids of the router's internal subnets, by the id of their network.
async fn attached_subnets(
    neutron: &Neutron,
    router: &str,
) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let (mut attached, mut count) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
    let each = |port: Port| {
        let is_internal = port.device_owner.as_deref() != Some("network:router_gateway");
        for id in port.fixed_ips.into_iter().filter_map(|address| address.subnet_id).filter(|_| is_internal) {
            if id.len().max(port.network_id.len()) > MAX_ID_BYTES {
                return Err(Error::TooLarge(format!(
                    "an id is longer than the limit of {MAX_ID_BYTES} bytes"
                )));
            }
            count += usize::from(attached.entry(port.network_id.clone()).or_default().insert(id));
            if count > MAX_SUBNETS {
                return Err(too_many_subnets());
            }
        }
        Ok(())
    };
    neutron.ports(("device_id", router), each).await?;
    Ok(attached)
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
        if let Some(gateway) = subnet.gateway_ip.as_deref().and_then(parse_addresses) {
            listing.add_holder(gateway, &Holder::new("the subnet's gateway"));
        }
    }
    let (mut has_port, mut sees_bindings, mut doubt) = (false, false, None);
    let each = |port: Port| {
        has_port = true;
        sees_bindings |= port.vif_type.is_some();
        let name = port.name.as_ref().filter(|name| !name.is_empty()).unwrap_or(&port.id);
        let holder = Holder::new(&format!("the port {name}"));
        for address in port.fixed_ips.iter().chain(port.allowed_address_pairs.iter().flatten()) {
            match parse_addresses(&address.ip_address) {
                Some(block) if is_answered_on(block, &prefixes) => listing.add_holder(block, &holder),
                Some(_) => {}
                None => doubt = Some(format!("an address of {} cannot be read", holder.name)),
            }
        }
        Ok(())
    };
    neutron.ports(("network_id", id), each).await?;
    if !has_port {
        return Err(Error::Failed(format!("Neutron lists no port in the network {id}")));
    }
    let doubt = doubt.or(why_ports_may_be_hidden(neutron, id, project, sees_bindings).await?);
    prefixes.into_iter().try_for_each(|prefix| listing.add_subnet(prefix, doubt.as_deref()))
}

fn is_answered_on(block: IpNet, subnets: &[IpNet]) -> bool {
    block.max_prefix_len() - block.prefix_len() <= MAX_HOST_BITS
        && subnets.iter().any(|subnet| subnet.contains(&block) && subnet.prefix_len() < block.prefix_len())
}

async fn why_ports_may_be_hidden(
    neutron: &Neutron,
    id: &str,
    project: Option<&str>,
    sees_bindings: bool,
) -> Result<Option<String>, Error> {
    let network = neutron.network(id).await?;
    let is_admin = sees_bindings && network.network_type.is_some();
    if is_admin {
        return Ok(None);
    }
    let is_ours = project.is_some() && network.project_id.or(network.tenant_id).as_deref() == project;
    let how = if !is_ours || network.external || network.shared == Some(true) {
        "is shared".into()
    } else {
        match (neutron.has_rbac_policy(id).await, network.shared) {
            (Ok(false), Some(_)) => return Ok(None),
            (Ok(false), None) => "may be shared".into(),
            (Ok(true), _) => "is shared by an RBAC policy".into(),
            (Err(error), _) if matches!(error.status(), Some(403 | 404)) => {
                format!("may be shared by an RBAC policy ({error})")
            }
            (Err(error), _) => return Err(error),
        }
    };
    Ok(Some(format!("the network {id} {how}, and only an admin is sure to see other projects' ports")))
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
    let cloud = token.cloud().ok_or_else(|| Error::Failed("the token is not from Keystone".into()))?;
    Neutron::new(&token.secret, cloud).await
}

async fn list(neutron: &Neutron, router: &str) -> Result<Vec<Route>, Error> {
    let mut routes = Vec::new();
    for route in neutron.routes(router).await? {
        Route { prefix: route.destination, next_hop: route.nexthop, name: None }.add_to(&mut routes)?;
    }
    Ok(routes)
}
