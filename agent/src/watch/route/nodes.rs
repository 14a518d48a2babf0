//! `nodes = true`: the kernel's routes against the Nodes. It has its own timer, since the tables change far more often.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use tokio::time::Instant;

use crate::health::{Grace, Reason, Verdict};
use crate::host::netlink::route::{self, RouteType};
use crate::host::unblock;
use crate::text::name_some;
use crate::watch::kubernetes::{self, Cluster};
use crate::watch::pod_network::{Missing, Node, PodNetwork, Route, Unrelated, is_inside};

/// Several for each of 5,000 nodes.
const MAX_ROUTES: usize = 100_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Stale(IpNet, IpAddr),
    Missing(Missing),
}

pub struct NodeCheck {
    cluster: Cluster,
    within: Vec<IpNet>,
    grace_period: Duration,
    grace: Grace<Fault>,
    /// What the last look found, if anything is to be said.
    pub verdict: Option<Verdict>,
    pub next_look: Instant,
}

impl NodeCheck {
    /// `grace` is zero for a single look.
    pub fn new(cluster: Cluster, within: Vec<IpNet>, grace: Duration) -> Self {
        let verdict = Some(Verdict::pending("the Nodes have not been listed yet"));
        Self {
            cluster,
            within,
            grace_period: grace,
            grace: Grace::new(grace),
            verdict,
            next_look: Instant::now(),
        }
    }

    pub async fn look(&mut self) {
        let compared = compare(&self.cluster, &self.within).await;
        let (now, nodes) = (Instant::now(), compared.as_ref().map_or(0, |(_, nodes)| *nodes));
        self.verdict = match compared {
            Ok((faults, _)) => self.judge(faults, now),
            Err(verdict) => {
                self.grace.interrupt();
                Some(verdict)
            }
        };
        let regular = now + kubernetes::default_interval(self.grace_period, nodes);
        self.next_look = self.grace.next_end(now).into_iter().fold(regular, Instant::min);
    }

    fn judge(&mut self, faults: Vec<(Fault, Verdict)>, now: Instant) -> Option<Verdict> {
        self.grace.observe(faults.iter().map(|(fault, _)| fault.clone()), now);
        let (lasting, young): (Vec<_>, Vec<_>) =
            faults.into_iter().partition(|(fault, _)| self.grace.has_outlasted(fault, now));
        if lasting.is_empty() && self.grace.is_undecided(now) {
            let faults = name_some(&young, |(_, verdict)| verdict.message.clone());
            return Some(Verdict::pending(format!("within the grace: {faults}")));
        }
        super::judge::join_by_reason(lasting.into_iter().map(|(_, verdict)| verdict).collect())
    }
}

/// The stale routes, then the missing ones; and the number of Nodes. An `Err` says why they cannot be compared.
pub async fn compare(cluster: &Cluster, within: &[IpNet]) -> Result<(Vec<(Fault, Verdict)>, usize), Verdict> {
    let own_within = within.to_vec();
    let table =
        unblock(move || Table::read(&own_within)).await.map_err(|error| super::check_failed(&error))?;
    let network = PodNetwork::read(cluster).await.map_err(|error| kubernetes::check_failed(&error))?;
    let routes: Vec<_> = table.routes.iter().map(|&route| table.comparable(route, &network)).collect();
    network
        .check_relevant(within, &routes)
        .map_err(|why| Verdict::new(Reason::CheckFailed, why.to_string(), Unrelated::HINT))?;
    let stale = routes.iter().filter_map(|&(prefix, hop)| {
        let (hop, why) = (hop?, network.why_stale(prefix, hop?)?);
        let hint =
            format!("Run `ip route del {prefix} via {hop}`, and restart the network plugin on this node");
        Some((
            Fault::Stale(prefix, hop),
            Verdict::new(Reason::StaleRoute, format!("route {prefix} via {hop}: {why}"), hint),
        ))
    });
    // The route to this node's own pods comes only with its first pod.
    let is_remote = |node: &Node| {
        node.name != cluster.node && !node.addresses.iter().any(|own| table.own_addresses.contains(own))
    };
    let missing = network.missing(within, &routes, is_remote).into_iter().map(|missing| {
        let hint = "Read the log of the network plugin, here and on that Node; if the cloud routes the pods, put `nodes` in [cloud_routes]";
        (Fault::Missing(missing.clone()), Verdict::new(Reason::RouteMissing, missing.to_string(), hint))
    });
    Ok((stale.chain(missing).collect(), network.nodes.len()))
}

#[derive(Default)]
struct Table {
    /// Those inside `within`, with their gateways.
    routes: BTreeSet<Route>,
    /// The networks outside `within` that this host is directly on.
    links: BTreeSet<IpNet>,
    own_addresses: BTreeSet<IpAddr>,
}

impl Table {
    /// Blocks.
    fn read(within: &[IpNet]) -> io::Result<Self> {
        let (mut table, mut is_full) = (Self::default(), false);
        route::dump(|route| {
            let prefix = route.destination.prefix;
            is_full |= table.routes.len() + table.links.len() >= MAX_ROUTES;
            if route.kind == RouteType::Local {
                table.own_addresses.insert(prefix.addr());
            }
            for (hop, _) in route.hops.iter().filter(|_| route.kind == RouteType::Unicast && !is_full) {
                if is_inside(within, &prefix) {
                    table.routes.insert((prefix, hop.gateway));
                } else if hop.gateway.is_none() && prefix.prefix_len() > 0 {
                    table.links.insert(prefix);
                }
            }
        })?;
        if is_full {
            return Err(io::Error::other(format!("there are more than the limit of {MAX_ROUTES} routes")));
        }
        Ok(table)
    }

    /// An overlay's gateway, or a router on the way, says nothing about where a route ends. A gateway does if it is
    /// a Node, or if the prefix's Node is on the same network and so needs no router.
    fn comparable(&self, (prefix, gateway): Route, network: &PodNetwork) -> Route {
        let is_comparable = |gateway: &IpAddr| {
            let links = std::iter::successors(Some(IpNet::from(*gateway)), IpNet::supernet);
            let is_near =
                |address| links.clone().any(|link| self.links.contains(&link) && link.contains(address));
            network.with_address(*gateway).next().is_some()
                || network.with_prefix(prefix).flat_map(|node| &node.addresses).any(is_near)
        };
        (prefix, gateway.filter(is_comparable))
    }
}
