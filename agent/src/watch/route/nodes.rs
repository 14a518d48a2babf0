//! `nodes = true`: the kernel's routes against the Nodes.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use ipnet::IpNet;
use tokio::time::Instant;

use super::config;
use crate::health::{Fault, Findings, Reason};
use crate::host::netlink::route::{self, RouteType};
use crate::host::unblock;
use crate::watch::kubernetes::{self, Cluster};
use crate::watch::pod_network::{Node, PodNetwork, Route, Unrelated, is_inside};

/// Several for each of 5,000 nodes.
const MAX_ROUTES: usize = 100_000;

pub struct Comparison {
    /// The stale routes with their gateways, then the missing ones with none.
    pub faults: Vec<(Route, Fault)>,
    nodes: usize,
}

/// An `Err` says why the routes cannot be compared.
type Outcome = Result<Comparison, Fault>;

/// Compares between looks, so that a slow API server does not hold back what the kernel says.
pub struct NodeCheck {
    cluster: Cluster,
    within: Vec<IpNet>,
    grace: Duration,
    /// There is only one look, which must therefore wait.
    only_look: bool,
    under_way: Option<LocalBoxFuture<'static, Outcome>>,
    finished: Option<Outcome>,
    /// With the time of the first look that had it.
    last: Option<(Rc<Outcome>, Instant)>,
}

pub struct LastComparison {
    /// Absent until the first has ended.
    outcome: Option<Rc<Outcome>>,
    age: Duration,
    /// Absent while one is under way.
    next_in: Option<Duration>,
}

impl NodeCheck {
    pub fn of(config: &config::Route, only_look: bool) -> Option<Self> {
        Some(Self {
            cluster: config.nodes.clone()?,
            within: config.within.clone(),
            grace: config.within_grace,
            only_look,
            under_way: None,
            finished: None,
            last: None,
        })
    }

    /// Starts a comparison if one is due.
    pub async fn look(&mut self) -> LastComparison {
        if self.only_look {
            self.finished = Some(compare(&self.cluster, &self.within).await);
        }
        let now = Instant::now();
        if let Some(outcome) = self.finished.take() {
            self.last = Some((Rc::new(outcome), now));
        }
        let (outcome, time) = self.last.clone().unzip();
        let age = now - time.unwrap_or(now);
        let next_in = outcome.as_deref().and_then(|outcome| {
            let nodes = outcome.as_ref().map_or(0, |comparison| comparison.nodes);
            kubernetes::default_interval(self.grace, nodes).checked_sub(age)
        });
        if next_in.is_none() && self.under_way.is_none() {
            let (cluster, within) = (self.cluster.clone(), self.within.clone());
            self.under_way = Some(Box::pin(async move { compare(&cluster, &within).await }));
        }
        LastComparison { outcome, age, next_in }
    }

    /// Gives nothing if none is under way. Cancel-safe.
    pub async fn finish_comparison(&mut self) -> Option<()> {
        self.finished = Some(self.under_way.as_mut()?.await);
        self.under_way = None;
        Some(())
    }
}

impl LastComparison {
    pub fn add_to(&self, findings: &mut Findings, grace: Duration) {
        // Only a later comparison shows that a fault has lasted, so the age of this one does not count.
        let grace = if grace.is_zero() { grace } else { grace + self.age };
        match self.outcome.as_deref() {
            Some(Ok(comparison)) => {
                let listed = |(_, fault): &(_, Fault)| fault.clone().after_grace(grace).listed_together();
                findings.faults.extend(comparison.faults.iter().map(listed));
            }
            Some(Err(failure)) => findings.faults.push(failure.clone()),
            None => findings.faults.push(Fault::pending("the Nodes have not been listed yet")),
        }
        findings.is_partial |= !matches!(self.outcome.as_deref(), Some(Ok(_)));
        if let Some(time) = self.next_in {
            findings.look_within(time);
        }
    }
}

pub async fn compare(cluster: &Cluster, within: &[IpNet]) -> Outcome {
    let own_within = within.to_vec();
    let table =
        unblock(move || Table::read(&own_within)).await.map_err(|error| super::check_failed(&error))?;
    let network = PodNetwork::read(cluster).await.map_err(|error| kubernetes::check_failed(&error))?;
    let routes: Vec<_> = table.routes.iter().map(|&route| table.comparable(route, &network)).collect();
    network
        .check_relevant(within, &routes)
        .map_err(|why| Fault::new(Reason::CheckFailed, why.to_string(), Unrelated::HINT))?;
    let stale = routes.iter().filter_map(|&(prefix, hop)| {
        let (hop, why) = (hop?, network.why_stale(prefix, hop?)?);
        let hint =
            format!("Run `ip route del {prefix} via {hop}`, and restart the network plugin on this node");
        let fault = Fault::new(Reason::StaleRoute, format!("route {prefix} via {hop}: {why}"), hint);
        Some(((prefix, Some(hop)), fault.with_key(format_args!("{prefix} via {hop}"))))
    });
    // The route to this node's own pods comes only with its first pod.
    let is_remote = |node: &Node| {
        node.name != cluster.node && !node.addresses.iter().any(|own| table.own_addresses.contains(own))
    };
    let missing = network.missing(within, &routes, is_remote).into_iter().map(|missing| {
        let hint = "Read the log of the network plugin, here and on that Node; if the cloud routes the pods, put `nodes` in [cloud_routes]";
        let fault = Fault::new(Reason::RouteMissing, missing.to_string(), hint);
        ((missing.prefix, None), fault.with_key(missing.prefix))
    });
    Ok(Comparison { faults: stale.chain(missing).collect(), nodes: network.nodes.len() })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::SECOND;

    #[test]
    fn a_fault_cannot_outlast_its_grace_on_an_old_comparison_and_no_comparison_is_no_evidence() {
        let stale = (("100.96.1.0/24".parse().unwrap(), None), Fault::new(Reason::StaleRoute, "", ""));
        let failed = Fault::new(Reason::CheckFailed, "", "");
        for (outcome, reason, grace, is_partial) in [
            (Some(Ok(Comparison { faults: vec![stale], nodes: 1 })), Reason::StaleRoute, 42, false),
            (Some(Err(failed)), Reason::CheckFailed, 0, true),
            (None, Reason::Pending, 0, true),
        ] {
            let mut findings = Findings::default();
            let last = LastComparison { outcome: outcome.map(Rc::new), age: 12 * SECOND, next_in: None };
            last.add_to(&mut findings, 30 * SECOND);
            let fault = &findings.faults[0];
            assert_eq!(
                (fault.reason, fault.grace.as_secs(), findings.is_partial),
                (reason, grace, is_partial)
            );
        }
    }
}
