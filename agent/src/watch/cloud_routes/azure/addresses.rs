//! The addresses in use in a route table's subnets.
//!
//! A subnet names every IP configuration in it, but not their addresses. Those come from listings,
//! which leave out what the caller may not read. So the one is checked against the other.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::super::listing::{Holder, Listing, MAX_SUBNETS, parse_addresses, too_many_subnets};
use crate::remote::azure::arm::Arm;
use crate::remote::azure::arm::resource::{self, AddressOwner, Reference, Resource, ScaleSet};
use crate::remote::{Error, quote};

// ARM spells one id in several ways, so ids are kept in lower case.
const NICS: &str = "providers/microsoft.network/networkinterfaces";
const LOAD_BALANCERS: &str = "providers/microsoft.network/loadbalancers";
const SCALE_SETS: &str = "providers/microsoft.compute/virtualmachinescalesets";

/// Each is one more listing. A subscription has at most 2,500 scale sets in a region.
const MAX_SCALE_SETS: usize = 2500;

struct Subnet {
    prefixes: Vec<IpNet>,
    doubt: Option<String>,
    /// The ids of its IP configurations whose address has not been seen yet.
    unseen: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Nic,
    LoadBalancer,
    Other,
}

struct Reader<'a> {
    /// By id.
    subnets: BTreeMap<String, Subnet>,
    listing: &'a mut Listing,
    has_nic: bool,
}

/// Adds the subnets, and the holders of their addresses, to `listing`.
pub async fn read(
    arm: &Arm,
    own_group: &str,
    attached: Vec<Reference>,
    listing: &mut Listing,
) -> Result<(), Error> {
    if attached.len() > MAX_SUBNETS {
        return Err(too_many_subnets());
    }
    let mut reader = Reader { subnets: BTreeMap::new(), listing, has_nic: false };
    for Reference { id } in attached {
        reader.subnets.insert(id.to_ascii_lowercase(), read_subnet(arm, &id).await?);
    }
    for path in collections(arm, own_group, &reader.subnets).await? {
        let kind = if path.ends_with(LOAD_BALANCERS) { Kind::LoadBalancer } else { Kind::Nic };
        let each = |owner| {
            reader.add(owner, kind);
            Ok(())
        };
        match arm.list(&path, each).await {
            // A scale set with no instances answers so. If a subnet names one, it stays in doubt.
            Err(error) if error.status() == Some(404) && path.contains(SCALE_SETS) => {}
            result => result?,
        }
    }
    let others = unseen(&reader.subnets).filter(|id| collection_of(id).is_none());
    for id in others.map(|id| leading(id, 8).to_owned()).collect::<BTreeSet<_>>() {
        // A firewall, say. If it cannot be read, its subnet stays in doubt.
        match arm.get(&id).await {
            Ok(owner) => reader.add(owner, Kind::Other),
            Err(error) if matches!(error.status(), Some(400 | 403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    reader.finish()
}

async fn read_subnet(arm: &Arm, id: &str) -> Result<Subnet, Error> {
    let subnet = arm.get::<Resource<resource::Subnet>>(id).await?.properties;
    let prefixes = subnet.address_prefixes.iter().flatten().chain(&subnet.address_prefix);
    let prefixes: Vec<_> = prefixes.filter_map(|prefix| prefix.parse().ok()).collect();
    if prefixes.is_empty() {
        return Err(Error::Failed(format!("Azure gives no prefix for {}", quote(id, &[]))));
    }
    let unseen: BTreeSet<_> =
        subnet.ip_configurations.iter().flatten().map(|user| user.id.to_ascii_lowercase()).collect();
    let doubt = if unseen.is_empty() {
        Some("Azure does not say which addresses of its subnet are in use".into())
    } else {
        subnet.hosts_a_service().then(|| "a service has unlisted addresses in its subnet".into())
    };
    Ok(Subnet { prefixes, doubt, unseen })
}

/// The listings that may hold an address of the subnets.
async fn collections(
    arm: &Arm,
    own_group: &str,
    subnets: &BTreeMap<String, Subnet>,
) -> Result<BTreeSet<String>, Error> {
    let mut paths: BTreeSet<_> = unseen(subnets).filter_map(collection_of).collect();
    // A subnet that names no users cannot say where they are, so its own group is searched too.
    let silent = subnets.iter().filter(|(_, subnet)| subnet.unseen.is_empty()).map(|(id, _)| leading(id, 4));
    let (own_group, mut count) = (own_group.to_ascii_lowercase(), 0);
    for group in silent.chain([own_group.as_str()]).collect::<BTreeSet<_>>() {
        paths.extend([NICS, LOAD_BALANCERS].map(|kind| format!("{group}/{kind}")));
        let scale_sets = format!("{group}/{SCALE_SETS}");
        let each = |set: Resource<ScaleSet>| {
            count += 1;
            let path = format!("{scale_sets}/{}/networkinterfaces", set.name.to_ascii_lowercase());
            if count > MAX_SCALE_SETS || path.len() > 1024 {
                let limit = format!("{MAX_SCALE_SETS} scale sets, with ids of 1 KiB");
                return Err(Error::TooLarge(format!("Azure lists more than the limit of {limit}")));
            }
            // The NICs of a flexible scale set are ordinary ones.
            if set.properties.orchestration_mode.as_deref() != Some("Flexible") {
                paths.insert(path);
            }
            Ok(())
        };
        arm.list(&scale_sets, each).await?;
    }
    Ok(paths)
}

impl Reader<'_> {
    fn add(&mut self, Resource { id, name, properties, .. }: Resource<AddressOwner>, kind: Kind) {
        let holder = Holder::new(&match id.rsplitn(6, '/').collect::<Vec<_>>()[..] {
            [_, _, index, step, set, _] if step.eq_ignore_ascii_case("virtualMachines") => {
                format!("instance {index} of the scale set {set}")
            }
            _ if kind == Kind::Nic => format!("the NIC {name}"),
            _ if kind == Kind::LoadBalancer => format!("the load balancer {name}"),
            _ => name,
        });
        let configurations = [properties.ip_configurations, properties.frontend_ip_configurations];
        for configuration in configurations.into_iter().flatten().flatten() {
            let address = configuration.properties.unwrap_or_default();
            // Another virtual network may use the same addresses.
            let subnet_id = address.subnet.map(|subnet| subnet.id.to_ascii_lowercase());
            let is_possible = |id: &String| subnet_id.as_ref().is_none_or(|own| own == id);
            let subnets = self.subnets.iter_mut().filter(|(id, _)| is_possible(id)).map(|(_, subnet)| subnet);
            let addresses = address.private_ip_address.as_deref().and_then(parse_addresses);
            for subnet in subnets {
                let Some(addresses) = addresses else {
                    if subnet_id.is_some() {
                        subnet.doubt = Some(format!("the address of {} cannot be read", holder.name));
                    }
                    continue;
                };
                self.listing.add_holder(addresses, &holder);
                self.has_nic |= kind == Kind::Nic;
                match &configuration.id {
                    Some(own_id) => drop(subnet.unseen.remove(&own_id.to_ascii_lowercase())),
                    // A private endpoint, for one, gives its configuration no id.
                    None => subnet.unseen.retain(|user| !leading(user, 8).eq_ignore_ascii_case(&id)),
                }
            }
        }
    }

    fn finish(self) -> Result<(), Error> {
        if !self.has_nic {
            return Err(Error::Failed("Azure lists no NIC in the route table's subnets".into()));
        }
        for Subnet { prefixes, doubt, unseen } in self.subnets.into_values() {
            let unlisted = |id: &String| format!("no listing gives the address of {}", quote(id, &[]));
            let doubt = doubt.or_else(|| unseen.first().map(unlisted));
            prefixes.into_iter().try_for_each(|prefix| self.listing.add_subnet(prefix, doubt.as_deref()))?;
        }
        Ok(())
    }
}

fn unseen(subnets: &BTreeMap<String, Subnet>) -> impl Iterator<Item = &str> {
    subnets.values().flat_map(|subnet| &subnet.unseen).map(String::as_str)
}

/// The listing that holds the IP configuration with this id, if it is of a kind that can be listed.
fn collection_of(id: &str) -> Option<String> {
    match leading(id, 7) {
        kind if kind.ends_with(SCALE_SETS) => Some(format!("{}/networkinterfaces", leading(id, 8))),
        kind if kind.ends_with(NICS) || kind.ends_with(LOAD_BALANCERS) => Some(kind.into()),
        _ => None,
    }
}

/// The first `steps` steps of an id.
fn leading(id: &str, steps: usize) -> &str {
    id.match_indices('/').nth(steps).map_or(id, |(end, _)| &id[..end])
}
