//! What the tables and the gateways' silence amount to.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use super::config::Route;
use super::earlier::Earlier;
use super::look::{Scope, Tables};
use super::nodes::LastComparison;
use crate::health::{Fault, Findings, Reason};
use crate::host::netlink::route::Lookup;
use crate::host::netlink::{Hop, Link};

/// Outlasts a DHCP renewal.
const HOST_GRACE: Duration = Duration::from_secs(5);

pub struct Seen {
    pub tables: Rc<Tables>,
    /// After this long, the tables must be read again.
    pub valid_for: Duration,
    pub dead: BTreeSet<Hop>,
    pub earlier: Earlier,
    pub nodes: Option<LastComparison>,
}

/// Each address, hop and lost route is a fault with its own key, so its grace runs on when only the reason changes.
pub fn judge(name: &str, scope: &Scope, seen: &Seen) -> Findings {
    let Seen { tables, dead, earlier, .. } = seen;
    let mut faults = Vec::new();
    let grace = match scope {
        Scope::Host(_) => HOST_GRACE,
        Scope::Section(config) => {
            for (to, lookup) in &tables.lookups {
                let fault = of_address(config, &tables.expected_links, *to, lookup, dead);
                faults.extend(fault.map(|fault| fault.with_key(to).after_grace(config.to_grace)));
            }
            config.within_grace
        }
    };
    for (&hop, users) in &tables.hops {
        let routes = || match users.count {
            1 => format!("route {} {hop}", users.widest),
            count => format!("route {} and {} more {hop}", users.widest, count - 1),
        };
        let fault = of_hop(routes, hop, users.link_is_up, dead);
        faults.extend(fault.map(|fault| fault.with_key(hop).after_grace(grace)));
    }
    let lost = |key: &str, message: String, step: &str| {
        let hint = format!("{step}; if this is meant, run `hostkeel accept route:{name}`");
        Fault::new(Reason::RouteLost, message, hint).with_key(key).after_grace(grace)
    };
    if earlier.has_lost_all(scope, tables) {
        let message = "no route inside `within` goes through a gateway any more";
        faults.push(lost("within", message.into(), "Restart the network plugin, which may not have noticed"));
    }
    for family in earlier.lost_defaults(tables) {
        let message = format!("the {family} default route is gone");
        faults.push(lost(&family, message, "Read the log of the network manager or DHCP client"));
    }
    let mut findings = Findings::default().with(faults);
    findings.look_within(seen.valid_for);
    if let Some(nodes) = &seen.nodes {
        nodes.add_to(&mut findings, grace);
    }
    // With no summary, the driver names the faults that are still within their grace.
    if findings.faults.is_empty() {
        findings.summary = summary(tables);
    }
    findings
}

pub fn of_address(
    config: &Route,
    links: &[Link],
    to: IpAddr,
    lookup: &Lookup,
    dead: &BTreeSet<Hop>,
) -> Option<Fault> {
    let fault = |reason, message, step: &str| {
        Some(Fault::new(reason, message, format!("{step}; `ip route get {to}` shows the kernel's choice")))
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

pub fn of_hop(what: impl Fn() -> String, hop: Hop, link_is_up: bool, dead: &BTreeSet<Hop>) -> Option<Fault> {
    let link = hop.link;
    if !link_is_up {
        let hint = format!("See `ip link show {link}`, and check what is at its other end");
        return Some(Fault::new(Reason::LinkDown, format!("{}: the link is down", what()), hint));
    }
    let gateway = hop.gateway.filter(|_| dead.contains(&hop))?;
    let hint = format!(
        "If {gateway} is gone for good, delete the routes through it; see `ip neigh show dev {link}`"
    );
    Some(Fault::new(Reason::DeadGateway, format!("{}: the gateway does not answer", what()), hint))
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
            let fault = of_address(&config, &[Link(7)], [10, 0, 0, 1].into(), &lookup, &[dead].into());
            assert_eq!(fault.map(|fault| fault.reason), expected, "{config:?} {lookup:?}");
        }
    }

    /// Judges the last of `looks`, each a list of routes. The gateway 9 is dead.
    fn judge_after(
        scope: &Scope,
        earlier: Earlier,
        looks: &[&[(&str, &[(Hop, bool)])]],
    ) -> (Findings, Earlier) {
        let dead = [hop(9, 7)].into();
        let mut seen = Seen { tables: Rc::default(), valid_for: Duration::ZERO, dead, earlier, nodes: None };
        for routes in looks {
            let mut tables = Tables::default();
            routes.iter().for_each(|(prefix, hops)| tables.add(scope, &route::Route::unicast(prefix, hops)));
            seen.earlier = seen.earlier.with(scope, &tables, &seen.dead);
            seen.tables = Rc::new(tables);
        }
        (judge("r", scope, &seen), seen.earlier)
    }

    #[test]
    fn each_hop_in_the_scope_is_a_fault_of_its_own() {
        use Reason::{DeadGateway, LinkDown};
        let (inside, outside, dead) = ("100.96.5.0/24", "10.0.0.0/8", hop(9, 7));
        let (host, pods) = (Scope::Host(Default::default()), Scope::Section(section(&[], &[])));
        for (scope, prefix, hops, expected) in [
            (&pods, inside, vec![(hop(1, 7), true), (dead, true)], vec![DeadGateway]),
            (&pods, inside, vec![(dead, true), (hop(2, 8), false)], vec![LinkDown, DeadGateway]),
            (&pods, inside, vec![(hop(1, 8), false), (hop(2, 8), false)], vec![LinkDown, LinkDown]),
            (&pods, outside, vec![(dead, true)], vec![]),
            (&pods, "100.64.0.0/10", vec![(dead, true)], vec![]),
            (&host, outside, vec![(dead, true)], vec![DeadGateway]),
            (&host, outside, vec![(hop(0, 7), false)], vec![]),
            (&host, "0.0.0.0/0", vec![(hop(0, 7), false)], vec![LinkDown]),
        ] {
            let (findings, _) = judge_after(scope, Earlier::default(), &[&[(prefix, &hops)]]);
            assert_eq!(findings.reasons(), expected, "{prefix} {hops:?}");
            let keys = BTreeSet::from_iter(findings.faults.iter().map(|fault| &fault.key));
            assert_eq!(keys.len(), expected.len());
        }
    }

    #[test]
    fn only_the_loss_of_a_route_that_worked_is_a_fault() {
        let (host, pods) = (Scope::Host(Default::default()), Scope::Section(section(&[], &[])));
        for (scope, prefix, hop, keys) in [
            (&host, "0.0.0.0/0", hop(1, 7), vec!["IPv4"]),
            (&host, "::/0", hop(1, 7), vec!["IPv6"]),
            (&host, "10.0.0.0/8", hop(1, 7), vec![]),
            (&pods, "100.96.5.0/24", hop(1, 7), vec!["within"]),
            (&pods, "100.96.5.0/24", hop(9, 7), vec![]),
        ] {
            let (findings, _) = judge_after(scope, Earlier::default(), &[&[(prefix, &[(hop, true)])], &[]]);
            assert_eq!(
                Vec::from_iter(findings.faults.iter().map(|fault| &fault.key)),
                keys,
                "{prefix} {hop}"
            );
        }
    }

    #[test]
    fn routes_that_were_seen_inside_another_prefix_are_not_missed() {
        let old = Scope::Section(section(&[], &[]));
        let new = Scope::Section(Route { within: vec!["10.0.0.0/8".parse().unwrap()], ..section(&[], &[]) });
        let (_, earlier) =
            judge_after(&old, Earlier::default(), &[&[("100.96.5.0/24", &[(hop(1, 7), true)])]]);
        assert!(judge_after(&new, earlier, &[&[]]).0.faults.is_empty());
    }
}
