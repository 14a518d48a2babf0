//! What a survey makes of the section, once each fault has had its grace.

use super::judge::{Judged, Standing, Survey};
use super::listing::Route;
use crate::health::{Reason, Verdict};
use crate::text::name_some;
use crate::watch::pod_network::Missing;

/// What must outlast the grace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Detached,
    Stale(Route),
    Missing(Missing),
}

pub fn faults(survey: &Survey) -> impl Iterator<Item = Fault> {
    let stale = survey.having(Standing::Stale).map(|judged| Fault::Stale(judged.route.clone()));
    let missing = survey.missing.iter().cloned().map(Fault::Missing);
    survey.is_detached.then_some(Fault::Detached).into_iter().chain(stale).chain(missing)
}

/// The verdicts on those [`faults`] that `counts` picks.
pub fn of_faults(section: &str, survey: &Survey, counts: impl Fn(&Fault) -> bool) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    if survey.is_detached && counts(&Fault::Detached) {
        let message =
            "the route table holds pod routes, but is attached to no subnet, so they have no effect";
        let hint = "Attach it with `az network vnet subnet update --route-table`, or correct `route_table`";
        verdicts.push(Verdict::new(Reason::TableDetached, message, hint));
    }
    let stale: Vec<_> =
        survey.having(Standing::Stale).filter(|judged| counts(&Fault::Stale(judged.route.clone()))).collect();
    if !stale.is_empty() {
        let hint = format!("Run `hostkeel routes prune {section}` to see what would go, then add --apply");
        verdicts.push(Verdict::new(Reason::StaleRoute, name_routes(&stale), hint));
    }
    let missing: Vec<_> =
        survey.missing.iter().filter(|&missing| counts(&Fault::Missing(missing.clone()))).collect();
    if !missing.is_empty() {
        let hint = "Read the log of the cloud controller manager, which makes these routes";
        verdicts.push(Verdict::new(Reason::RouteMissing, name_some(&missing, ToString::to_string), hint));
    }
    verdicts
}

/// What needs no grace. The last verdict is the one for a healthy section.
pub fn other_verdicts(survey: &Survey) -> Vec<Verdict> {
    let mut verdicts = Vec::from_iter(survey.nodes_failure.clone());
    let [unknown, conflicting] =
        [Standing::Unknown, Standing::Conflicting].map(|standing| Vec::from_iter(survey.having(standing)));
    if !unknown.is_empty() && !survey.is_detached {
        let hint = "Use a token that sees every address of the subnet, or check these next hops by hand";
        verdicts.push(Verdict::new(Reason::CheckFailed, name_routes(&unknown), hint));
    }
    if !conflicting.is_empty() {
        let hint =
            "Compare with the Nodes' spec.podCIDRs and delete the old route by hand, or set `nodes = true`";
        verdicts.push(Verdict::new(Reason::ConflictingRoutes, name_routes(&conflicting), hint));
    }
    let count = |standing| survey.having(standing).count();
    let counts = [
        (count(Standing::Live), "live"),
        (count(Standing::Stale), "stale but within the grace"),
        (survey.missing.len(), "missing but within the grace"),
        (count(Standing::Unknown), "in a table that is detached but within the grace"),
        (count(Standing::Unjudged), "not judged"),
        (count(Standing::Foreign), "outside `within`"),
    ];
    let parts =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words}"));
    let parts = parts.collect::<Vec<_>>().join(", ");
    verdicts.push(Verdict::ok(if parts.is_empty() {
        "there are no routes".into()
    } else {
        format!("routes: {parts}")
    }));
    verdicts
}

fn name_routes(routes: &[&Judged]) -> String {
    name_some(routes, |Judged { route, standing, evidence }| {
        if *standing == Standing::Stale {
            format!("route {route} blocks {} for a new node: {evidence}", route.prefix)
        } else {
            format!("route {route}: {evidence}")
        }
    })
}
