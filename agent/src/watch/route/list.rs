//! Each kernel route with its own verdict, for `hostkeel routes list`.

use super::gateways::Gateways;
use super::look::{Scope, Tables};
use super::{check_failed, judge};
use crate::health::Verdict;
use crate::host::netlink::route;
use crate::host::unblock;

/// The routes of a section, or else those of the host. An `Err` says why they cannot be judged.
pub async fn list(
    section: Option<crate::watch::route::config::Route>,
) -> Result<Vec<(String, Verdict)>, Verdict> {
    let scope = section.map_or(Scope::Host, Scope::Section);
    let own_scope = scope.clone();
    let read = unblock(move || {
        let mut hops = Vec::new();
        route::dump(|route| hops.extend(own_scope.hops(&route).map(|hop| (route.destination, hop))))?;
        Ok((Tables::read(&own_scope)?, hops))
    });
    let (tables, hops) = read.await.map_err(|error| check_failed(&error))?;
    let mut gateways = Gateways::new(true);
    gateways.sound(tables.gateways(&scope)).await.map_err(|error| check_failed(&error))?;
    let mut rows = Vec::new();
    if let Scope::Section(config) = &scope {
        for (to, lookup) in &tables.lookups {
            let fault = judge::of_address(config, &tables.expected_links, *to, lookup, gateways.dead());
            rows.push((format!("to {to}"), fault.unwrap_or_else(|| Verdict::ok(lookup.to_string()))));
        }
    }
    for (destination, (hop, link_is_up)) in hops {
        let fault = judge::of_hop(|| hop.to_string(), hop, link_is_up, gateways.dead());
        let verdict =
            fault.unwrap_or_else(|| Verdict::ok("the link is up, and no request has gone unanswered"));
        rows.push((format!("{destination} {hop}"), verdict));
    }
    Ok(rows)
}
