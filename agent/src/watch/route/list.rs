//! Each kernel route with its own verdict, for `hostkeel routes list`.

use std::collections::BTreeMap;

use super::gateways::Gateways;
use super::look::{Scope, Tables};
use super::{check_failed, judge, nodes};
use crate::health::{Fault, Reason};
use crate::host::netlink::route;
use crate::host::unblock;
use crate::watch::Section;

/// The routes of a `[route.NAME]`, or those of the host. Beside them: why the Nodes were not compared.
/// An `Err` says why no route can be judged.
pub async fn list(section: &dyn Section) -> Result<(Vec<(String, Fault)>, Option<Fault>), Fault> {
    let host = || Scope::Host(section.downcast().cloned().unwrap_or_default());
    let scope = section.downcast().cloned().map_or_else(host, Scope::Section);
    let own_scope = scope.clone();
    let read = unblock(move || {
        let mut hops = Vec::new();
        route::dump(|route| hops.extend(own_scope.hops(&route).map(|hop| (route.destination, hop))))?;
        Ok((Tables::read(&own_scope)?, hops))
    });
    let (tables, hops) = read.await.map_err(|error| check_failed(&error))?;
    let mut gateways = Gateways::new(true);
    gateways.probe(tables.gateways(&scope)).await.map_err(|error| check_failed(&error))?;
    let mut rows = Vec::new();
    if let Scope::Section(config) = &scope {
        for (to, lookup) in &tables.lookups {
            let fault = judge::of_address(config, &tables.expected_links, *to, lookup, gateways.dead());
            rows.push((format!("to {to}"), fault.unwrap_or_else(|| healthy(lookup.to_string()))));
        }
    }
    let (mut stale, mut nodes_failure) = (BTreeMap::new(), None);
    if let Scope::Section(config) = &scope
        && let Some(cluster) = &config.nodes
    {
        match nodes::compare(cluster, &config.within).await {
            Ok(comparison) => {
                for (route, fault) in comparison.faults {
                    match route {
                        (prefix, None) => rows.push((prefix.to_string(), fault)),
                        _ => drop(stale.insert(route, fault)),
                    }
                }
            }
            Err(failure) => nodes_failure = Some(failure),
        }
    }
    for (destination, (hop, link_is_up)) in
        hops.into_iter().filter(|(_, (hop, _))| tables.hops.contains_key(hop))
    {
        let fault = judge::of_hop(|| hop.to_string(), hop, link_is_up, gateways.dead());
        let fault = fault.or_else(|| stale.get(&(destination.prefix, hop.gateway)).cloned());
        let verdict = fault.unwrap_or_else(|| healthy("the link is up, and no request has gone unanswered"));
        rows.push((format!("{destination} {hop}"), verdict));
    }
    Ok((rows, nodes_failure))
}

fn healthy(evidence: impl Into<String>) -> Fault {
    Fault::new(Reason::Ok, evidence, "")
}
