//! Which routes are stale, and what that makes of the section.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::listing::{Listing, Route};
use crate::health::{Reason, Verdict};

const MAX_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// Not wholly inside `within`.
    Foreign,
    /// Its next hop is not one whose end the cloud would show.
    Unjudged,
    Live,
    Conflicting,
    Unknown,
    Stale,
}

impl Standing {
    /// Whether the next hop is known to be there, or known to be gone.
    pub fn is_judged(self) -> bool {
        match self {
            Self::Live | Self::Conflicting | Self::Stale => true,
            Self::Foreign | Self::Unjudged | Self::Unknown => false,
        }
    }
}

#[derive(Debug)]
pub struct Judged {
    pub route: Route,
    pub standing: Standing,
    pub evidence: String,
}

pub fn routes(within: &[IpNet], listing: Listing) -> Vec<Judged> {
    let judge = |route: Route| {
        let (standing, evidence) = of_route(within, &listing, &route);
        Judged { route, standing, evidence }
    };
    let mut routes: Vec<_> = listing.routes.iter().cloned().map(judge).collect();
    mark_conflicts(&mut routes);
    routes
}

fn of_route(within: &[IpNet], listing: &Listing, route: &Route) -> (Standing, String) {
    if !route.prefix.parse().is_ok_and(|prefix: IpNet| within.iter().any(|within| within.contains(&prefix))) {
        return (Standing::Foreign, "outside `within`".into());
    }
    let Ok(hop) = route.next_hop.parse::<IpAddr>() else {
        return (Standing::Unjudged, "the next hop is not an address".into());
    };
    if let Some(holder) = listing.holder(hop) {
        return (Standing::Live, format!("{hop} belongs to {}", holder.name));
    }
    if listing.subnets.is_empty() {
        return (Standing::Unknown, "the route table is attached to no subnet".into());
    }
    let subnets = listing.subnets.iter().filter(|subnet| subnet.prefix.contains(&hop));
    match subnets.max_by_key(|subnet| subnet.doubt.is_some()) {
        None => (Standing::Unjudged, format!("{hop} is in no attached subnet")),
        Some(subnet) => match &subnet.doubt {
            Some(doubt) => (Standing::Unknown, format!("nothing listed has {hop}, but {doubt}")),
            None => (Standing::Stale, format!("nothing in {} has the address {hop}", subnet.prefix)),
        },
    }
}

/// Azure's cloud controller names a route `NODE` or `NODE____CIDR`, and gives a node one prefix of
/// each family.
fn mark_conflicts(routes: &mut [Judged]) {
    let mut by_node: BTreeMap<_, Vec<&mut Judged>> = BTreeMap::new();
    for judged in routes.iter_mut().filter(|judged| judged.standing == Standing::Live) {
        if let Some(node) = judged.route.name.as_deref().and_then(|name| name.split("____").next()) {
            by_node.entry((node.to_lowercase(), judged.route.prefix.contains(':'))).or_default().push(judged);
        }
    }
    for ((node, _), routes) in by_node.into_iter().filter(|(_, routes)| routes.len() > 1) {
        let count = routes.len();
        for judged in routes {
            judged.standing = Standing::Conflicting;
            judged.evidence = format!("one of {count} prefixes named for the node {node}");
        }
    }
}

/// `stale` are those of `routes` that have outlasted their grace.
pub fn verdict(section: &str, routes: &[Judged], stale: &[&Judged]) -> Verdict {
    let all = |standing| routes.iter().filter(|judged| judged.standing == standing).collect::<Vec<_>>();
    let (unknown, conflicting) = (all(Standing::Unknown), all(Standing::Conflicting));
    if !stale.is_empty() {
        let hint = format!("Run `hostkeel routes prune {section}` to see what would go, then add --apply");
        Verdict::new(Reason::StaleRoute, name_some(stale), hint)
    } else if !unknown.is_empty() {
        let hint = "Use a token that sees every address of the subnet, or check these next hops by hand";
        Verdict::new(Reason::CheckFailed, name_some(&unknown), hint)
    } else if !conflicting.is_empty() {
        let hint = "Compare with the node's spec.podCIDRs, and delete the other route by hand";
        Verdict::new(Reason::ConflictingRoutes, name_some(&conflicting), hint)
    } else {
        let counts = [
            (Standing::Live, "live"),
            (Standing::Stale, "with no next hop but within the grace"),
            (Standing::Unjudged, "not judged"),
            (Standing::Foreign, "outside `within`"),
        ];
        let counts = counts.map(|(standing, words)| (all(standing).len(), words));
        let parts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words}"));
        let parts = parts.collect::<Vec<_>>().join(", ");
        Verdict::ok(if parts.is_empty() { "there are no routes".into() } else { format!("routes: {parts}") })
    }
}

pub fn name_some(routes: &[&Judged]) -> String {
    let name = |Judged { route, standing, evidence }: &&Judged| match standing {
        Standing::Stale => format!("route {route} blocks {} for a new node: {evidence}", route.prefix),
        _ => format!("route {route}: {evidence}"),
    };
    let mut parts: Vec<_> = routes.iter().take(MAX_NAMED).map(name).collect();
    if routes.len() > MAX_NAMED {
        parts.push(format!("and {} more, which `hostkeel routes list` shows", routes.len() - MAX_NAMED));
    }
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::super::listing::{Holder, parse_addresses};
    use super::Standing::*;
    use super::*;

    fn judged(rows: &[(&str, &str, &str)]) -> Vec<Judged> {
        let route = |&(name, prefix, hop): &(&str, &str, &str)| Route {
            name: Some(name.into()),
            prefix: prefix.into(),
            next_hop: hop.into(),
        };
        let mut listing = Listing::new(rows.iter().map(route).collect());
        for (prefix, doubt) in
            [("10.0.0.0/24", None), ("10.0.1.0/24", Some("it is shared")), ("fd00::/64", None)]
        {
            listing.add_subnet(prefix.parse().unwrap(), doubt).unwrap();
        }
        for address in ["10.0.0.4", "10.0.1.4", "fd00::4"] {
            listing.add_holder(parse_addresses(address).unwrap(), &Holder::new("a NIC"));
        }
        routes(&["100.96.0.0/11".parse().unwrap(), "fd96::/16".parse().unwrap()], listing)
    }

    #[test]
    fn only_a_hop_that_is_surely_gone_makes_a_route_stale() {
        for (prefix, hop, expected) in [
            ("100.96.5.0/24", "10.0.0.9", Stale),
            ("fd96:1::/64", "fd00::9", Stale),
            ("100.96.5.0/24", "10.0.0.4", Live),
            ("FD96:1::/64", "FD00:0::4", Live),
            ("100.96.5.0/24", "10.0.1.4", Live),
            ("100.96.5.0/24", "10.0.1.9", Unknown),
            ("100.96.5.0/24", "10.9.0.4", Unjudged),
            ("100.96.5.0/24", "VirtualNetworkGateway", Unjudged),
            ("100.64.0.0/10", "10.0.0.9", Foreign),
            ("172.16.0.0/24", "10.0.0.9", Foreign),
            ("AzureCloud", "10.0.0.9", Foreign),
        ] {
            assert_eq!(judged(&[("n", prefix, hop)])[0].standing, expected, "{prefix} via {hop}");
        }
    }

    #[test]
    fn two_prefixes_of_one_family_for_one_live_node_conflict() {
        let routes = judged(&[
            ("n1", "100.96.1.0/24", "10.0.0.4"),
            ("n1____100962024", "100.96.2.0/24", "10.0.0.4"),
            ("n1____fd96164", "fd96:1::/64", "fd00::4"),
            ("n10", "100.96.3.0/24", "10.0.1.4"),
            ("n10____100964024", "100.96.4.0/24", "10.0.0.9"),
        ]);
        let standings: Vec<_> = routes.iter().map(|judged| judged.standing).collect();
        assert_eq!(standings, [Conflicting, Conflicting, Live, Live, Stale]);
        assert_eq!(verdict("pods", &routes, &[]).reason, Reason::ConflictingRoutes);
        assert_eq!(verdict("pods", &routes, &[&routes[4]]).reason, Reason::StaleRoute);
    }
}
