//! What the tables and the gateways' silence amount to.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::look::{Scope, Tables};
use crate::health::{Reason, Verdict};
use crate::host::netlink::route::{Destination, Lookup};
use crate::host::netlink::{Hop, Link};
use crate::watch::route::config::Route;

const MAX_NAMED: usize = 5;

/// What a fault is about. Its grace runs on when only the reason changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Address(IpAddr),
    Hop(Hop),
    Default(Destination),
    Within,
}

impl Target {
    pub fn is_address(&self) -> bool {
        matches!(self, Self::Address(_))
    }
}

pub struct Finding {
    pub target: Target,
    pub verdict: Verdict,
}

/// What was there at earlier looks, and would be missed.
#[derive(Default)]
pub struct Earlier {
    defaults: BTreeSet<Destination>,
    /// Whether the last routes seen had a working hop. Deleting a dead route is a repair, not a loss.
    had_working_hop: bool,
}

impl Earlier {
    pub fn note(&mut self, tables: &Tables, dead: &BTreeSet<Hop>) {
        self.defaults.extend(&tables.defaults);
        if !tables.hops.is_empty() {
            self.had_working_hop =
                tables.hops.iter().any(|(hop, users)| users.link_is_up && !dead.contains(hop));
        }
    }
}

pub fn faults(scope: &Scope, tables: &Tables, dead: &BTreeSet<Hop>, earlier: &Earlier) -> Vec<Finding> {
    let mut faults = Vec::new();
    let mut add =
        |target, verdict: Option<Verdict>| faults.extend(verdict.map(|verdict| Finding { target, verdict }));
    if let Scope::Section(config) = scope {
        for (to, lookup) in &tables.lookups {
            add(Target::Address(*to), of_address(config, &tables.expected_links, *to, lookup, dead));
        }
        // Nodes leave one by one. When all their routes go, a link has bounced or a table was flushed.
        if earlier.had_working_hop && tables.hops.is_empty() {
            let hint =
                "Restart the network plugin, which may not have noticed; if this is meant, restart hostkeel";
            add(
                Target::Within,
                Some(Verdict::new(
                    Reason::RouteLost,
                    "no route inside `within` goes through a gateway any more",
                    hint,
                )),
            );
        }
    }
    for (&hop, users) in &tables.hops {
        let routes = || match users.count {
            1 => format!("route {} {hop}", users.widest),
            count => format!("route {} and {} more {hop}", users.widest, count - 1),
        };
        add(Target::Hop(hop), of_hop(routes, hop, users.link_is_up, dead));
    }
    for &lost in earlier.defaults.difference(&tables.defaults) {
        let family = if lost.prefix.addr().is_ipv4() { "IPv4" } else { "IPv6" };
        let hint = "Read the log of the network manager or DHCP client; if this is meant, restart hostkeel";
        let verdict = Verdict::new(Reason::RouteLost, format!("the {family} default route is gone"), hint);
        add(Target::Default(lost), Some(verdict));
    }
    faults
}

pub fn of_address(
    config: &Route,
    links: &[Link],
    to: IpAddr,
    lookup: &Lookup,
    dead: &BTreeSet<Hop>,
) -> Option<Verdict> {
    let fault = |reason, message, step: &str| {
        Some(Verdict::new(reason, message, format!("{step}; `ip route get {to}` shows the kernel's choice")))
    };
    let (route, hop) = match lookup {
        Lookup::Local => return None,
        Lookup::NoRoute => {
            return fault(Reason::NoRoute, format!("there is no route to {to}"), "Restore the route");
        }
        Lookup::Discarded(_) => {
            let step = "Look for it in `ip route show table all` and `ip rule`";
            return fault(Reason::Blackholed, format!("packets to {to} end in {lookup}"), step);
        }
        Lookup::Sent { route, hop, .. } => (route, *hop),
    };
    let is_expected = |hop: &Hop| {
        (config.via.is_empty() || hop.gateway.is_some_and(|gateway| config.via.contains(&gateway)))
            && (config.dev.is_empty() || links.contains(&hop.link))
    };
    // Which hop of a multipath route is picked is a matter of hashing.
    if !is_expected(&hop) && !route.hops.iter().any(|(hop, _)| is_expected(hop)) {
        let via: Vec<_> = config.via.iter().map(IpAddr::to_string).collect();
        let keys = [("via", &via), ("dev", &config.dev)].into_iter().filter(|(_, values)| !values.is_empty());
        let expected: Vec<_> = keys.map(|(key, values)| format!("{key} {}", values.join(" or "))).collect();
        let message = format!("{to} takes {lookup}, and should go {}", expected.join(" "));
        return fault(Reason::WrongRoute, message, "Restore the route, or correct `via` and `dev`");
    }
    let link_is_up = route.hops.iter().all(|(other, is_up)| *is_up || other.link != hop.link);
    of_hop(|| format!("{to} takes {lookup}"), hop, link_is_up, dead)
}

pub fn of_hop(
    what: impl Fn() -> String,
    hop: Hop,
    link_is_up: bool,
    dead: &BTreeSet<Hop>,
) -> Option<Verdict> {
    let link = hop.link;
    if !link_is_up {
        let hint = format!("See `ip link show {link}`, and check what is at its other end");
        return Some(Verdict::new(Reason::LinkDown, format!("{}: the link is down", what()), hint));
    }
    let gateway = hop.gateway.filter(|_| dead.contains(&hop))?;
    let hint = format!(
        "If {gateway} is gone for good, delete the routes through it; see `ip neigh show dev {link}`"
    );
    Some(Verdict::new(Reason::DeadGateway, format!("{}: the gateway does not answer", what()), hint))
}

pub fn verdict(tables: &Tables, faults: Vec<Finding>) -> Verdict {
    let joined = join_by_reason(faults.into_iter().map(|fault| fault.verdict).collect());
    joined.unwrap_or_else(|| Verdict::ok(summary(tables)))
}

/// The faults of one reason share a message, and the first one's hint.
pub fn join_by_reason(mut faults: Vec<Verdict>) -> Option<Verdict> {
    faults.sort_by_key(|fault| fault.reason);
    Verdict::worst(faults.chunk_by(|a, b| a.reason == b.reason).map(|alike| {
        let mut parts: Vec<_> = alike.iter().take(MAX_NAMED).map(|fault| fault.message.clone()).collect();
        if alike.len() > MAX_NAMED {
            parts.push(format!("and {} more, which `hostkeel routes list` shows", alike.len() - MAX_NAMED));
        }
        Verdict::new(alike[0].reason, parts.join("; "), &alike[0].hint)
    }))
}

fn summary(tables: &Tables) -> String {
    let addresses = match tables.lookups.as_slice() {
        [] => None,
        [(to, lookup)] => Some(format!("{to}: {lookup}")),
        many => Some(format!("{} addresses have a usable route", many.len())),
    };
    let routes = tables.route_count.map(|count| match count {
        0 => "no route goes through a gateway".into(),
        1 => "1 route, with no dead next hop".into(),
        _ => format!("{count} routes, with no dead next hop"),
    });
    addresses.into_iter().chain(routes).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::host::netlink::route;

    fn hop(gateway: u8, link: u32) -> Hop {
        Hop { gateway: (gateway > 0).then(|| [192, 0, 2, gateway].into()), link: Link(link) }
    }

    fn section(via: &[u8], dev: &[&str]) -> Route {
        Route {
            to: Vec::new(),
            via: via.iter().filter_map(|&gateway| hop(gateway, 0).gateway).collect(),
            dev: dev.iter().map(|name| name.to_string()).collect(),
            to_grace: Duration::ZERO,
            within: vec!["100.96.0.0/11".parse().unwrap()],
            within_grace: Duration::ZERO,
            nodes: None,
        }
    }

    #[test]
    fn an_address_is_judged_by_the_hop_that_the_kernel_picks() {
        let sent = |hops: &[(Hop, bool)]| Lookup::Sent {
            route: route::Route::unicast("10.0.0.0/8", hops),
            hop: hops[0].0,
            source: None,
        };
        let (one, two, dead) = (hop(1, 7), hop(2, 8), hop(9, 7));
        for (config, lookup, expected) in [
            (section(&[], &[]), Lookup::NoRoute, Some(Reason::NoRoute)),
            (section(&[1], &[]), Lookup::Discarded("prohibit"), Some(Reason::Blackholed)),
            (section(&[1], &["seven"]), Lookup::Local, None),
            (section(&[1], &["seven"]), sent(&[(one, true)]), None),
            (section(&[1], &[]), sent(&[(two, false)]), Some(Reason::WrongRoute)),
            (section(&[], &["seven"]), sent(&[(two, true)]), Some(Reason::WrongRoute)),
            (section(&[1], &[]), sent(&[(hop(0, 7), true)]), Some(Reason::WrongRoute)),
            (section(&[1], &[]), sent(&[(two, true), (one, true)]), None),
            (section(&[], &[]), sent(&[(two, true), (one, false)]), None),
            (section(&[], &[]), sent(&[(dead, false), (two, true)]), Some(Reason::LinkDown)),
            (section(&[], &[]), sent(&[(dead, true)]), Some(Reason::DeadGateway)),
        ] {
            let verdict = of_address(&config, &[Link(7)], [10, 0, 0, 1].into(), &lookup, &[dead].into());
            assert_eq!(verdict.map(|verdict| verdict.reason), expected, "{config:?} {lookup:?}");
        }
    }

    #[test]
    fn routes_are_judged_by_scope_and_the_worst_fault_leads() {
        let (inside, outside, dead) = ("100.96.5.0/24", "10.0.0.0/8", hop(9, 7));
        let (host, pods) = (Scope::Host(Default::default()), Scope::Section(section(&[], &[])));
        for (scope, prefix, hops, expected) in [
            (&pods, inside, vec![(hop(1, 7), true), (dead, true)], Reason::DeadGateway),
            (&pods, inside, vec![(dead, true), (hop(2, 8), false)], Reason::LinkDown),
            (&pods, outside, vec![(dead, true)], Reason::Ok),
            (&pods, "100.64.0.0/10", vec![(dead, true)], Reason::Ok),
            (&host, outside, vec![(dead, true)], Reason::DeadGateway),
            (&host, outside, vec![(hop(0, 7), false)], Reason::Ok),
            (&host, "0.0.0.0/0", vec![(hop(0, 7), false)], Reason::LinkDown),
        ] {
            let mut tables = Tables::default();
            tables.add(scope, &route::Route::unicast(prefix, &hops));
            let found = faults(scope, &tables, &[dead].into(), &Earlier::default());
            assert_eq!(verdict(&tables, found).reason, expected, "{prefix} {hops:?}");
        }
    }
}
