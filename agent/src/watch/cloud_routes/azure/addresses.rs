//! The addresses in use in a route table's subnets.
//!
//! A subnet names every IP configuration in it, but not their addresses. Those come from listings,
//! which leave out what the caller may not read. So the one is checked against the other.

use std::collections::{BTreeMap, BTreeSet};

use super::super::listing::{Listing, Subnet};
use crate::remote::Error;
use crate::remote::azure::arm::{Arm, Resource};

const NICS: &str = "providers/Microsoft.Network/networkInterfaces";
const LOAD_BALANCERS: &str = "providers/Microsoft.Network/loadBalancers";
const SCALE_SETS: &str = "providers/Microsoft.Compute/virtualMachineScaleSets";

/// Collections to list, by their id in lower case: ARM spells one id in several ways.
type Collections = BTreeMap<String, String>;

pub async fn read(arm: &Arm, own_group: &str, subnets: &[Resource]) -> Result<Listing, Error> {
    let mut tally = Tally { subnets, listing: Listing::default(), listed: BTreeSet::new(), has_nic: false };
    let mut collections = Collections::new();
    let mut add = |path: String| {
        collections.entry(path.to_lowercase()).or_insert(path);
    };
    // A subnet that names no users cannot say where they are, so its own group is searched too.
    let silent = subnets.iter().filter(|subnet| subnet.properties.ip_configurations.is_none());
    let groups: BTreeSet<_> = silent.map(|subnet| leading(&subnet.id, 4)).chain([own_group]).collect();
    for group in groups {
        add(format!("{group}/{NICS}"));
        add(format!("{group}/{LOAD_BALANCERS}"));
        let scale_sets = format!("{group}/{SCALE_SETS}");
        // The NICs of a flexible scale set are ordinary ones.
        let each = |set: Resource| {
            if set.properties.orchestration_mode.as_deref() != Some("Flexible") {
                add(format!("{scale_sets}/{}/networkInterfaces", set.name));
            }
        };
        arm.list(&scale_sets, each).await?;
    }
    subnets.iter().flat_map(users).filter_map(|user| collection_of(&user.id)).for_each(add);
    for path in collections.values() {
        let kind = if path.ends_with(LOAD_BALANCERS) { Kind::LoadBalancer } else { Kind::Nic };
        arm.list(path, |owner| tally.add(owner, kind)).await?;
    }
    let others = subnets.iter().flat_map(users).filter(|user| collection_of(&user.id).is_none());
    for id in others.map(|user| leading(&user.id, 8)).collect::<BTreeSet<_>>() {
        // A firewall, say. If it cannot be read, its subnet stays in doubt.
        match arm.get(id).await {
            Ok(owner) => tally.add(owner, Kind::Other),
            Err(error) if matches!(error.status(), Some(400 | 403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    tally.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Nic,
    LoadBalancer,
    Other,
}

struct Tally<'a> {
    subnets: &'a [Resource],
    listing: Listing,
    /// The ids of the IP configurations whose address is known, in lower case.
    listed: BTreeSet<String>,
    has_nic: bool,
}

impl Tally<'_> {
    fn add(&mut self, Resource { id, name, properties, .. }: Resource, kind: Kind) {
        let holder = match id.split('/').collect::<Vec<_>>()[..] {
            [.., set, step, index, _, _] if step.eq_ignore_ascii_case("virtualMachines") => {
                format!("instance {index} of the scale set {set}")
            }
            _ if kind == Kind::Nic => format!("the NIC {name}"),
            _ if kind == Kind::LoadBalancer => format!("the load balancer {name}"),
            _ => name,
        };
        let configurations = [properties.ip_configurations, properties.frontend_ip_configurations];
        for Resource { id: own_id, properties, .. } in configurations.into_iter().flatten().flatten() {
            // A NIC that shows no address has none yet. Other kinds may just not tell.
            if kind != Kind::Other || properties.private_ip_address.is_some() {
                self.listed.insert(if own_id.is_empty() { &id } else { &own_id }.to_lowercase());
            }
            // Another virtual network may use the same addresses.
            let is_attached =
                |subnet: Resource| self.subnets.iter().any(|ours| ours.id.eq_ignore_ascii_case(&subnet.id));
            let address = properties.private_ip_address.as_ref().and_then(|address| address.parse().ok());
            if let Some(address) = address.filter(|_| properties.subnet.is_none_or(is_attached)) {
                self.listing.holders.insert(address, holder.clone());
                self.has_nic |= kind == Kind::Nic;
            }
        }
    }

    fn finish(mut self) -> Result<Listing, Error> {
        if !self.has_nic {
            return Err(Error::Failed("Azure lists no NIC in the route table's subnets".into()));
        }
        for subnet in self.subnets {
            let is_listed = |id: &str| {
                let id = id.to_lowercase();
                self.listed.contains(&id)
                    || id.rsplitn(3, '/').nth(2).is_some_and(|owner| self.listed.contains(owner))
            };
            let doubt = match users(subnet).find(|user| !is_listed(&user.id)) {
                Some(user) => Some(format!("no listing gives the address of {}", user.id)),
                None if subnet.properties.hosts_a_service() => {
                    Some("a service has unlisted addresses in its subnet".into())
                }
                None => None,
            };
            let prefixes =
                subnet.properties.address_prefixes.iter().flatten().chain(&subnet.properties.address_prefix);
            let prefixes: Vec<_> = prefixes.filter_map(|prefix| prefix.parse().ok()).collect();
            if prefixes.is_empty() {
                return Err(Error::Failed(format!("Azure gives no prefix for {}", subnet.id)));
            }
            self.listing
                .subnets
                .extend(prefixes.into_iter().map(|prefix| Subnet { prefix, doubt: doubt.clone() }));
        }
        Ok(self.listing)
    }
}

fn users(subnet: &Resource) -> impl Iterator<Item = &Resource> {
    subnet.properties.ip_configurations.iter().flatten()
}

/// The listing that holds the IP configuration with this id, if it is of a kind that can be listed.
fn collection_of(id: &str) -> Option<String> {
    let (group, kind) = (leading(id, 4), leading(id, 7));
    let is = |wanted: &str| kind.eq_ignore_ascii_case(&format!("{group}/{wanted}"));
    if is(SCALE_SETS) {
        return Some(format!("{}/networkInterfaces", leading(id, 8)));
    }
    [NICS, LOAD_BALANCERS].into_iter().find(|kind| is(kind)).map(|kind| format!("{group}/{kind}"))
}

/// The first `steps` steps of an id.
fn leading(id: &str, steps: usize) -> &str {
    id.match_indices('/').nth(steps).map_or(id, |(end, _)| &id[..end])
}
