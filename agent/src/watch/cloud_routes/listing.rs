//! What one look at a cloud gives, whichever cloud it is.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;

use ipnet::IpNet;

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

/// The routes are read before the addresses. A node gets its address before its route, so a new node's
/// route never looks stale.
#[derive(Debug, Default)]
pub struct Listing {
    pub routes: Vec<Route>,
    pub subnets: Vec<Subnet>,
    /// Who has each address of those subnets.
    pub holders: BTreeMap<IpAddr, String>,
}
