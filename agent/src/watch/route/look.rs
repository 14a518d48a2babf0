//! Reads the tables, and keeps only what the judge needs: one entry for each hop, however many routes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;

use super::config::{self, KernelRoutes};
use super::gateways::Ask;
use crate::host::netlink::route::{self, Destination, Lookup, MAIN_TABLE, Route, RouteType};
use crate::host::netlink::{Hop, Link};
use crate::watch::pod_network::is_inside;

#[derive(Clone)]
pub enum Scope {
    Host(KernelRoutes),
    Section(config::Route),
}

impl Scope {
    /// The hops of `route` that are judged.
    ///
    /// One with no gateway is not: an idle bridge or a pod's veth has no carrier, and nothing is wrong.
    pub fn hops(&self, route: &Route) -> impl Iterator<Item = (Hop, bool)> {
        let prefix = route.destination.prefix;
        let covered = route.kind == RouteType::Unicast
            && match self {
                Self::Host(_) => true,
                Self::Section(config) => is_inside(&config.within, &prefix),
            };
        let judged =
            move |(hop, _): &(Hop, bool)| covered && (hop.gateway.is_some() || prefix.prefix_len() == 0);
        route.hops.iter().copied().filter(judged)
    }
}

/// The routes that share a hop.
#[derive(Debug)]
pub struct Users {
    /// The one with the shortest prefix.
    pub widest: Destination,
    pub count: usize,
    pub link_is_up: bool,
}

#[derive(Debug, Default)]
pub struct Tables {
    pub lookups: Vec<(IpAddr, Lookup)>,
    /// The links of `dev` that exist.
    pub expected_links: Vec<Link>,
    /// Absent where the scope has no use for a dump.
    pub route_count: Option<usize>,
    pub hops: BTreeMap<Hop, Users>,
    /// The host's default routes.
    pub defaults: BTreeSet<Destination>,
    own_addresses: BTreeSet<IpAddr>,
    /// For the host: the hops that a section watches.
    watched_elsewhere: BTreeSet<Hop>,
}

impl Tables {
    /// Blocks.
    pub fn read(scope: &Scope) -> io::Result<Self> {
        let mut tables = Self::default();
        if let Scope::Section(config) = scope {
            tables.expected_links = config.dev.iter().filter_map(|name| Link::named(name)).collect();
            tables.lookups =
                config.to.iter().map(|&to| Ok((to, route::lookup(to)?))).collect::<io::Result<_>>()?;
            if config.within.is_empty() {
                return Ok(tables);
            }
        }
        tables.route_count = Some(0);
        route::dump(|route| tables.add(scope, &route))?;
        if let Scope::Host(sections) = scope {
            for &to in &sections.to {
                if let Lookup::Sent { hop, .. } = route::lookup(to)? {
                    tables.watched_elsewhere.insert(hop);
                }
            }
            tables.drop_watched_elsewhere();
        }
        Ok(tables)
    }

    /// The hop of a default route stays, since all of the host depends on it.
    fn drop_watched_elsewhere(&mut self) {
        let leaves = |hop: &Hop, users: &mut Users| {
            users.widest.prefix.prefix_len() > 0 && self.watched_elsewhere.contains(hop)
        };
        let dropped: usize = self.hops.extract_if(.., leaves).map(|(_, users)| users.count).sum();
        self.route_count = self.route_count.map(|count| count.saturating_sub(dropped));
    }

    pub fn add(&mut self, scope: &Scope, route: &Route) {
        let (destination, prefix) = (route.destination, route.destination.prefix);
        if route.kind == RouteType::Local {
            self.own_addresses.insert(prefix.addr());
        }
        if scope.hops(route).next().is_none() {
            return;
        }
        if let Scope::Host(sections) = scope
            && prefix.prefix_len() > 0
            && is_inside(&sections.within, &prefix)
        {
            return self.watched_elsewhere.extend(scope.hops(route).map(|(hop, _)| hop));
        }
        *self.route_count.get_or_insert(0) += 1;
        if matches!(scope, Scope::Host(_)) && prefix.prefix_len() == 0 && destination.table == MAIN_TABLE {
            self.defaults.insert(destination);
        }
        for (hop, link_is_up) in scope.hops(route) {
            let users = self.hops.entry(hop).or_insert(Users { widest: destination, count: 0, link_is_up });
            users.count += 1;
            if prefix.prefix_len() < users.widest.prefix.prefix_len() {
                users.widest = destination;
            }
        }
    }

    /// The gateways whose death would be a fault.
    pub fn gateways(&self, scope: &Scope) -> BTreeMap<Hop, Ask> {
        let of_addresses = self.lookups.iter().filter_map(|(_, lookup)| match lookup {
            Lookup::Sent { hop, .. } => Some((*hop, Ask::IfFailed)),
            _ => None,
        });
        let ask = if matches!(scope, Scope::Host(_)) { Ask::Never } else { Ask::Always };
        let of_routes = self.hops.iter().filter(|(_, users)| users.link_is_up).map(|(hop, _)| (*hop, ask));
        // Cilium routes through an address of the host itself, which answers no ARP request.
        let is_remote = |gateway| !self.own_addresses.contains(&gateway);
        of_addresses.chain(of_routes).filter(|(hop, _)| hop.gateway.is_some_and(is_remote)).collect()
    }
}
