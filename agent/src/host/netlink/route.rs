//! Reading the route tables, and asking which route a packet would take.

use std::fmt::{self, Display};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use nix::libc::{self, RTA_DST, RTA_GATEWAY, RTA_MULTIPATH, RTA_OIF, RTA_PREFSRC, RTA_TABLE, RTM_GETROUTE};
use rtnetlink::packet_core::{NLM_F_ACK, NLM_F_DUMP, parse_ip, parse_u32};
use rtnetlink::packet_route::AddressFamily;
pub use rtnetlink::packet_route::route::RouteType;
use rtnetlink::packet_route::route::{RouteFlags, RouteHeader};

use super::nexthop::Objects;
use super::socket::{Socket, about, attributes, encode, family};
use super::{Hop, Link};

const HEADER_LENGTH: usize = 12;
const HOP_HEADER_LENGTH: usize = 8;
const RTA_VIA: u16 = 18;
const RTA_NH_ID: u16 = 30;
pub const MAIN_TABLE: u32 = 254;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub prefix: IpNet,
    pub table: u32,
}

/// In the words of `ip route`.
impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.prefix {
            IpNet::V4(prefix) if prefix.prefix_len() == 0 => f.write_str("default")?,
            prefix => prefix.fmt(f)?,
        }
        if self.table == MAIN_TABLE { Ok(()) } else { write!(f, " table {}", self.table) }
    }
}

#[derive(Clone, Debug)]
pub struct Route {
    pub destination: Destination,
    pub kind: RouteType,
    /// Each hop, and whether its link is up.
    pub hops: Vec<(Hop, bool)>,
    source: Option<IpAddr>,
    object: Option<u32>,
}

impl Route {
    fn parse(payload: &[u8]) -> Option<Self> {
        let header = RouteHeader::parse(payload).ok()?;
        let mut address: IpAddr = match header.address_family {
            AddressFamily::Inet => Ipv4Addr::UNSPECIFIED.into(),
            AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
            _ => return None,
        };
        let (mut table, mut source, mut object) = (header.table.into(), None, None);
        let (mut only, mut hops) = (Hop::default(), Vec::new());
        attributes(payload, HEADER_LENGTH, |kind, value| match kind {
            RTA_DST => address = parse_ip(value).unwrap_or(address),
            RTA_TABLE => table = parse_u32(value).unwrap_or(table),
            RTA_PREFSRC => source = parse_ip(value).ok(),
            RTA_NH_ID => object = parse_u32(value).ok(),
            RTA_OIF => only.link = Link(parse_u32(value).unwrap_or_default()),
            RTA_MULTIPATH => hops = multipath(value),
            _ => only.gateway = gateway(kind, value).or(only.gateway),
        });
        if hops.is_empty() && only != Hop::default() {
            hops.push((only, is_up(header.flags)));
        }
        let prefix = IpNet::new(address, header.destination_prefix_length).ok()?;
        Some(Self { destination: Destination { prefix, table }, kind: header.kind, hops, source, object })
    }

    /// Fills in the hops of a route that names only its nexthop object.
    fn expand(&mut self, objects: &mut Option<Objects>) -> io::Result<()> {
        let Some(id) = self.object.filter(|_| self.hops.is_empty()) else {
            return Ok(());
        };
        let objects = match objects {
            Some(objects) => objects,
            None => objects.insert(Objects::read()?),
        };
        // The kernel deletes an object whose link goes down.
        self.hops = objects.hops(id).into_iter().map(|hop| (hop, true)).collect();
        Ok(())
    }
}

fn is_up(flags: RouteFlags) -> bool {
    !flags.intersects(RouteFlags::Linkdown | RouteFlags::Dead)
}

fn gateway(kind: u16, value: &[u8]) -> Option<IpAddr> {
    match kind {
        RTA_GATEWAY => parse_ip(value).ok(),
        // A gateway of the other family, after two bytes that name the family.
        RTA_VIA => parse_ip(value.get(2..)?).ok(),
        _ => None,
    }
}

/// Reads a row of `struct rtnexthop`, each with its attributes.
fn multipath(mut rest: &[u8]) -> Vec<(Hop, bool)> {
    let mut hops = Vec::new();
    while let Some(&[a, b, flags, _weight, ref index @ ..]) = rest.first_chunk::<HOP_HEADER_LENGTH>() {
        let length = usize::from(u16::from_ne_bytes([a, b])).clamp(HOP_HEADER_LENGTH, rest.len());
        let mut hop = Hop { gateway: None, link: Link(u32::from_ne_bytes(*index)) };
        attributes(&rest[..length], HOP_HEADER_LENGTH, |kind, value| {
            hop.gateway = gateway(kind, value).or(hop.gateway);
        });
        hops.push((hop, is_up(RouteFlags::from_bits_retain(flags.into()))));
        rest = &rest[length..];
    }
    hops
}

/// Hands `each` every IPv4 and IPv6 route of every table, and keeps none.
pub fn dump(mut each: impl FnMut(Route)) -> io::Result<()> {
    let (mut objects, mut expanded) = (None, Ok(()));
    Socket::open()?.request(RTM_GETROUTE, NLM_F_DUMP, &encode(&RouteHeader::default()), |payload| {
        // A cloned route is a cached path MTU or redirect.
        let is_cloned =
            RouteHeader::parse(payload).is_ok_and(|header| header.flags.contains(RouteFlags::Cloned));
        if let Some(mut route) = Route::parse(payload).filter(|_| !is_cloned && expanded.is_ok()) {
            expanded = route.expand(&mut objects);
            each(route);
        }
    })?;
    expanded
}

/// What the kernel would do with a packet from this host, policy rules included.
#[derive(Clone, Debug)]
pub enum Lookup {
    NoRoute,
    /// By a route or rule of this type.
    Discarded(&'static str),
    /// The address is this host's own.
    Local,
    Sent {
        route: Route,
        hop: Hop,
        source: Option<IpAddr>,
    },
}

impl Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoRoute => f.write_str("no route"),
            Self::Discarded(kind) => write!(f, "a route or rule of type {kind}"),
            Self::Local => f.write_str("this host's own address"),
            Self::Sent { route, hop, source } => {
                write!(f, "route {} {hop}", route.destination)?;
                source.map_or(Ok(()), |source| write!(f, " src {source}"))
            }
        }
    }
}

pub fn lookup(to: IpAddr) -> io::Result<Lookup> {
    let mut socket = Socket::open()?;
    let mut ask = |flags| {
        let destination_prefix_length = IpNet::from(to).prefix_len();
        let header = RouteHeader {
            address_family: family(to),
            destination_prefix_length,
            flags,
            ..Default::default()
        };
        let mut route = None;
        socket.request(RTM_GETROUTE, NLM_F_ACK, &about(&header, RTA_DST, to), |reply| {
            route = Route::parse(reply)
        })?;
        route.ok_or_else(|| io::Error::other("the kernel's reply holds no route"))
    };
    // The first reply has the hop and source that were picked; the second, the table's entry.
    let entry = RouteFlags::FibMatch | RouteFlags::LookupTable;
    let replies = ask(RouteFlags::empty()).and_then(|picked| match picked.kind {
        RouteType::Local => Ok(None),
        _ => Ok(Some((picked, ask(entry)?))),
    });
    match replies {
        Ok(None) => Ok(Lookup::Local),
        Ok(Some((picked, mut route))) => {
            route.expand(&mut None)?;
            let hop = picked.hops.first().map(|(hop, _)| *hop).unwrap_or_default();
            Ok(Lookup::Sent { route, hop, source: picked.source })
        }
        Err(error) => match error.raw_os_error() {
            // The second comes from a kernel without IPv6.
            Some(libc::ENETUNREACH | libc::EOPNOTSUPP) => Ok(Lookup::NoRoute),
            Some(libc::EINVAL) => Ok(Lookup::Discarded("blackhole")),
            Some(libc::EHOSTUNREACH) => Ok(Lookup::Discarded("unreachable")),
            Some(libc::EACCES) => Ok(Lookup::Discarded("prohibit")),
            _ => Err(error),
        },
    }
}

#[cfg(test)]
impl Route {
    pub fn unicast(prefix: &str, hops: &[(Hop, bool)]) -> Self {
        let destination = Destination { prefix: prefix.parse().unwrap(), table: MAIN_TABLE };
        Self { destination, kind: RouteType::Unicast, hops: hops.to_vec(), source: None, object: None }
    }
}
