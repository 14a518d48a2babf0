//! What one look at a cloud gives, whichever cloud it is.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::remote::{Error, quote};

/// Two for each of 5,000 nodes.
const MAX_ROUTES: usize = 10_000;

/// A name in Azure has at most 80 characters, and a prefix or an address at most 49.
const MAX_ROUTE_BYTES: usize = 256;

/// A virtual network in Azure has at most 3,000.
pub const MAX_SUBNETS: usize = 3000;

/// As the server spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// On Azure it may be a service tag.
    pub prefix: String,
    /// An address, or on Azure a type such as `Internet`.
    pub next_hop: String,
    /// Only Azure's routes have one.
    pub name: Option<String>,
}

impl Route {
    pub fn add_to(self, routes: &mut Vec<Self>) -> Result<(), Error> {
        if routes.len() >= MAX_ROUTES {
            return Err(Error::TooLarge(format!("there are more than the limit of {MAX_ROUTES} routes")));
        }
        if self.prefix.len() + self.next_hop.len() + self.name.as_ref().map_or(0, String::len)
            > MAX_ROUTE_BYTES
        {
            return Err(Error::TooLarge(format!(
                "a route is longer than the limit of {MAX_ROUTE_BYTES} bytes"
            )));
        }
        routes.push(self);
        Ok(())
    }
}

impl Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} via {}", self.prefix, self.next_hop)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))
    }
}

/// One prefix of an attached subnet.
#[derive(Debug)]
pub struct Subnet {
    pub prefix: IpNet,
    /// Why the addresses in use may be more than those listed.
    pub doubt: Option<String>,
}

/// What has an address.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Such as "the NIC worker-1".
    pub name: String,
}

impl Holder {
    pub fn new(name: &str) -> Self {
        Self { name: quote(name, &[]) }
    }
}

/// The routes are read before the addresses. A node gets its address before its route, so a new node's
/// route never looks stale.
#[derive(Debug)]
pub struct Listing {
    pub routes: Vec<Route>,
    /// Empty if the table is attached to none.
    pub subnets: Vec<Subnet>,
    /// An entry for each next hop. Other addresses are not kept, since there may be very many.
    holders: BTreeMap<IpAddr, Option<Holder>>,
}

impl Listing {
    pub fn new(routes: Vec<Route>) -> Self {
        let holders = routes.iter().filter_map(|route| Some((route.next_hop.parse().ok()?, None))).collect();
        Self { routes, subnets: Vec::new(), holders }
    }

    pub fn add_subnet(&mut self, prefix: IpNet, doubt: Option<&str>) -> Result<(), Error> {
        if self.subnets.len() >= MAX_SUBNETS {
            return Err(too_many_subnets());
        }
        self.subnets.push(Subnet { prefix, doubt: doubt.map(Into::into) });
        Ok(())
    }

    pub fn add_holder(&mut self, addresses: IpNet, holder: &Holder) {
        for (_, entry) in self.holders.range_mut(addresses.network()..=addresses.broadcast()) {
            *entry = Some(holder.clone());
        }
    }

    pub fn holder(&self, hop: IpAddr) -> Option<&Holder> {
        self.holders.get(&hop)?.as_ref()
    }
}

pub fn too_many_subnets() -> Error {
    Error::TooLarge(format!("there are more than the limit of {MAX_SUBNETS} attached subnets"))
}

/// Reads one address, or a block of them.
pub fn parse_addresses(text: &str) -> Option<IpNet> {
    text.parse::<IpAddr>().map(IpNet::from).ok().or_else(|| text.parse().ok())
}
