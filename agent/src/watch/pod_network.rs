//! The Nodes' pod prefixes and addresses, and how routes compare with them. It serves `nodes = true`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::kubernetes::Cluster;
use crate::remote::Error;
use crate::remote::kubernetes::meta::Budget;
use crate::remote::kubernetes::node;

/// A new Node has its prefix at once, but its network plugin may still be waiting for an image.
const JOIN_TIME: SignedDuration = SignedDuration::from_mins(10);

/// The route controller leaves a Node alone if this label is `false`.
const MANAGED_LABEL: &str = "kubernetes.azure.com/managed";

pub struct Node {
    pub name: String,
    pub prefixes: Vec<IpNet>,
    pub addresses: Vec<IpAddr>,
    /// False while it joins or leaves the cluster.
    needs_route: bool,
    pub is_managed: bool,
}

/// A Node's prefix that no route leads to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Missing {
    pub node: String,
    pub prefix: IpNet,
}

impl Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no route leads to {} on the Node {}", self.prefix, self.node)
    }
}

/// A route's prefix, and its next hop if that can be compared with a Node's address.
pub type Route = (IpNet, Option<IpAddr>);

#[derive(Default)]
pub struct PodNetwork {
    pub nodes: Vec<Node>,
    /// The places in `nodes`. While a VM is replaced, two Nodes can have one address.
    by_prefix: BTreeMap<IpNet, Vec<usize>>,
    by_address: BTreeMap<IpAddr, Vec<usize>>,
    /// Each prefix length that a Node has, with whether it is of IPv4.
    sizes: BTreeSet<(bool, u8)>,
}

impl PodNetwork {
    /// Read the routes first. A Node gets its prefix before its route, so a new route then never looks stale.
    pub async fn read(cluster: &Cluster) -> Result<Self, Error> {
        let (mut network, mut budget) = (Self::default(), Budget::new("Nodes", 8));
        let each = |node| {
            let node = Node::from(node);
            budget.spend(128 + node.name.len() + 96 * (node.prefixes.len() + node.addresses.len()))?;
            network.add(node);
            Ok(())
        };
        node::list(&cluster.api().await?, each).await?;
        Ok(network)
    }

    fn add(&mut self, node: Node) {
        for &prefix in &node.prefixes {
            self.by_prefix.entry(prefix).or_default().push(self.nodes.len());
            self.sizes.insert(size(prefix));
        }
        for &address in &node.addresses {
            self.by_address.entry(address).or_default().push(self.nodes.len());
        }
        self.nodes.push(node);
    }

    pub fn with_prefix(&self, prefix: IpNet) -> impl Iterator<Item = &Node> {
        self.by_prefix.get(&prefix).into_iter().flatten().map(|&index| &self.nodes[index])
    }

    pub fn with_address(&self, address: IpAddr) -> impl Iterator<Item = &Node> {
        self.by_address.get(&address).into_iter().flatten().map(|&index| &self.nodes[index])
    }

    /// Fails if the Nodes say nothing about these routes, which are those inside `within`.
    pub fn check_relevant(&self, within: &[IpNet], routes: &[Route]) -> Result<(), Unrelated> {
        if !self.by_prefix.keys().any(|prefix| is_inside(within, prefix)) {
            return Err(Unrelated::NoPrefixes);
        }
        let is_finer = |(prefix, _): &&Route| {
            let (family, length) = size(*prefix);
            self.sizes
                .iter()
                .all(|&(other_family, other_length)| other_family != family || other_length < length)
        };
        if !routes.is_empty() && routes.iter().filter(is_finer).count() == routes.len() {
            return Err(Unrelated::OtherSizes);
        }
        let hops: BTreeSet<_> = routes.iter().filter_map(|(_, hop)| *hop).collect();
        if hops.len() > 1 && !hops.iter().any(|hop| self.by_address.contains_key(hop)) {
            return Err(Unrelated::OtherAddresses);
        }
        Ok(())
    }

    /// What shows that a route is out of date. A Node that lacks a prefix or an address shows nothing.
    pub fn why_stale(&self, prefix: IpNet, hop: IpAddr) -> Option<String> {
        if self.with_prefix(prefix).any(|owner| owner.may_have(hop)) {
            return None;
        }
        if let Some(owner) = self.with_prefix(prefix).next() {
            let address = owner.addresses.iter().find(|address| address.is_ipv4() == hop.is_ipv4())?;
            return Some(format!("{prefix} belongs to the Node {}, which is at {address}", owner.name));
        }
        // A route of another size, such as one for a range of services, was not made for a Node.
        if !self.sizes.contains(&size(prefix)) {
            return None;
        }
        let own_prefix =
            |node: &Node| node.prefixes.iter().copied().find(|own| size(*own).0 == size(prefix).0);
        let holders =
            self.with_address(hop).map(|node| Some((node, own_prefix(node).filter(|_| node.is_managed)?)));
        let (node, own) = holders.collect::<Option<Vec<_>>>()?.pop()?;
        Some(format!("no Node has {prefix}; {hop} is now the Node {}, whose prefix is {own}", node.name))
    }

    /// The prefixes inside `within` that have no route to their Node, among the Nodes that `counts` picks.
    pub fn missing(
        &self,
        within: &[IpNet],
        routes: &[Route],
        counts: impl Fn(&Node) -> bool,
    ) -> Vec<Missing> {
        let mut hops = BTreeMap::<_, Vec<_>>::new();
        for &(prefix, hop) in routes {
            hops.entry(prefix).or_default().push(hop);
        }
        let mut missing = Vec::new();
        for node in self.nodes.iter().filter(|node| node.needs_route && counts(node)) {
            for &prefix in node.prefixes.iter().filter(|prefix| is_inside(within, prefix)) {
                // Packets take the longest prefix that matches.
                let taken =
                    std::iter::successors(Some(prefix), IpNet::supernet).find_map(|wider| hops.get(&wider));
                if !taken.into_iter().flatten().any(|hop| hop.is_none_or(|hop| node.may_have(hop))) {
                    missing.push(Missing { node: node.name.clone(), prefix });
                }
            }
        }
        missing
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unrelated {
    #[error("no Node has a podCIDR inside `within`")]
    NoPrefixes,
    #[error("the routes are smaller than the Nodes' podCIDRs, so the network plugin does not use those")]
    OtherSizes,
    #[error("no next hop is a Node's address, so the kubeconfig may be another cluster's")]
    OtherAddresses,
}

impl Unrelated {
    pub const HINT: &str =
        "Check `within` and the kubeconfig; with a plugin that ignores podCIDRs, remove `nodes`";
}

impl Node {
    /// True as well if it lists no address of that family yet.
    fn may_have(&self, hop: IpAddr) -> bool {
        self.addresses.contains(&hop)
            || !self.addresses.iter().any(|address| address.is_ipv4() == hop.is_ipv4())
    }
}

impl From<node::Node> for Node {
    fn from(node: node::Node) -> Self {
        let is_new = node
            .metadata
            .creation_timestamp
            .is_some_and(|at| Timestamp::now().duration_since(at) < JOIN_TIME);
        let is_joining = is_new && node.condition("Ready").is_some_and(|ready| ready.status == "False");
        let prefixes =
            node.spec.pod_cidrs.iter().chain(&node.spec.pod_cidr).filter_map(|text| text.parse().ok());
        Self {
            prefixes: prefixes
                .map(|prefix: IpNet| prefix.trunc())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            addresses: node.status.addresses.iter().filter_map(|entry| entry.address.parse().ok()).collect(),
            needs_route: !is_joining && node.metadata.deletion_timestamp.is_none(),
            is_managed: node.metadata.labels.get(MANAGED_LABEL).is_none_or(|value| value != "false"),
            name: node.metadata.name,
        }
    }
}

pub fn is_inside(within: &[IpNet], prefix: &IpNet) -> bool {
    within.iter().any(|within| within.contains(prefix))
}

fn size(prefix: IpNet) -> (bool, u8) {
    (prefix.addr().is_ipv4(), prefix.prefix_len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn network() -> PodNetwork {
        let mut network = PodNetwork::default();
        for (name, prefixes, address, ready) in [
            ("a", &["100.96.1.0/24", "fd96:1::/64"][..], "10.0.0.1", "True"),
            ("b", &["100.96.2.0/24"], "10.0.0.2", "Unknown"),
            ("no-prefix", &[], "10.0.0.3", "True"),
            ("no-address", &["100.96.4.0/24"], "host-name", "True"),
            ("joining", &["100.96.5.0/24"], "10.0.0.5", "False"),
        ] {
            let node = json!({
                "metadata": {"name": name, "creationTimestamp": Timestamp::now()},
                "spec": {"podCIDRs": prefixes},
                "status": {"addresses": [{"address": address}], "conditions": [{"type": "Ready", "status": ready}]},
            });
            network.add(serde_json::from_value::<node::Node>(node).unwrap().into());
        }
        network
    }

    fn routes(rows: &[(&str, &str)]) -> Vec<Route> {
        rows.iter().map(|(prefix, hop)| (prefix.parse().unwrap(), hop.parse().ok())).collect()
    }

    #[test]
    fn a_route_is_stale_only_where_a_node_contradicts_it() {
        for (prefix, hop, is_stale) in [
            ("100.96.1.0/24", "10.0.0.1", false),
            ("100.96.1.0/24", "10.0.0.2", true),
            ("100.96.1.0/24", "10.0.0.99", true),
            ("100.96.9.0/24", "10.0.0.2", true),
            ("100.96.9.0/24", "10.0.0.3", false),
            ("100.96.9.0/24", "10.0.0.99", false),
            ("100.96.9.7/32", "10.0.0.2", false),
            ("100.96.4.0/24", "10.0.0.99", false),
            ("fd96:1::/64", "fd00::1", false),
        ] {
            let why = network().why_stale(prefix.parse().unwrap(), hop.parse().unwrap());
            assert_eq!(why.is_some(), is_stale, "{prefix} via {hop}: {why:?}");
        }
    }

    #[test]
    fn a_prefix_is_missing_unless_its_longest_route_leads_to_its_node() {
        let missing = |rows| {
            let missing = network().missing(&["100.96.0.0/11".parse().unwrap()], &routes(rows), |_| true);
            missing.into_iter().map(|missing| missing.node).collect::<Vec<_>>()
        };
        assert_eq!(missing(&[]), ["a", "b", "no-address"]);
        assert_eq!(missing(&[("100.96.1.0/24", "10.0.0.1"), ("100.96.4.0/24", "10.0.0.4")]), ["b"]);
        assert_eq!(missing(&[("100.96.0.0/16", "a tunnel"), ("100.96.1.0/24", "10.0.0.2")]), ["a"]);
    }

    #[test]
    fn nodes_that_have_nothing_to_do_with_the_routes_are_no_evidence() {
        let check =
            |within: &str, rows| network().check_relevant(&[within.parse().unwrap()], &routes(rows)).err();
        assert_eq!(check("100.96.0.0/11", &[]), None);
        assert_eq!(check("172.16.0.0/16", &[]), Some(Unrelated::NoPrefixes));
        assert_eq!(check("100.96.0.0/11", &[("100.96.7.64/26", "10.0.0.1")]), Some(Unrelated::OtherSizes));
        let elsewhere = [("100.96.1.0/24", "10.9.0.1"), ("100.96.2.0/24", "10.9.0.2")];
        assert_eq!(check("100.96.0.0/11", &elsewhere), Some(Unrelated::OtherAddresses));
    }
}
