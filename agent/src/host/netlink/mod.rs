//! The kernel's routes and neighbours.
//!
//! Every call but [`Events`] blocks while another program holds the kernel's network lock, so make
//! it through [`super::unblock`].

mod events;
pub mod neighbour;
mod nexthop;
pub mod route;
mod socket;

use std::fmt::{self, Display};
use std::net::IpAddr;

pub use events::{Event, Events};

/// A network interface, by its index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link(pub u32);

impl Link {
    pub fn named(name: &str) -> Option<Self> {
        nix::net::if_::if_nametoindex(name).ok().map(Self)
    }
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match nix::net::if_::if_indextoname(self.0) {
            Ok(name) if !name.is_empty() => f.write_str(&name.to_string_lossy()),
            _ => write!(f, "if{}", self.0),
        }
    }
}

/// Where a route sends a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hop {
    /// Absent where the destination is on the link itself.
    pub gateway: Option<IpAddr>,
    pub link: Link,
}

/// In the words of `ip route`.
impl Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(gateway) = self.gateway {
            write!(f, "via {gateway} ")?;
        }
        write!(f, "dev {}", self.link)
    }
}
