//! The faults that a survey shows.

use std::time::Duration;

use super::judge::{Judged, Standing, Survey};
use crate::health::{Fault, Findings, Gauge, Reason};

pub fn of(survey: &Survey, section: &str, grace: Duration) -> Findings {
    let prune = format!("Run `hostkeel routes prune {section}` to see what would go, then add --apply");
    let stale = survey.having(Standing::Stale).map(|Judged { route, evidence, .. }| {
        let message = format!("route {route} blocks {} for a new node: {evidence}", route.prefix);
        Fault::new(Reason::StaleRoute, message, &prune).with_key(route)
    });
    let missing = survey.missing.iter().map(|missing| {
        let hint = "Read the log of the cloud controller manager, which makes these routes";
        Fault::new(Reason::RouteMissing, missing.to_string(), hint).with_key(missing)
    });
    let detached = survey.is_detached.then(|| {
        let message =
            "the route table holds pod routes, but is attached to no subnet, so they have no effect";
        let hint = "Attach it with `az network vnet subnet update --route-table`, or correct `route_table`";
        Fault::new(Reason::TableDetached, message, hint)
    });
    let with_grace = stale.chain(missing).chain(detached).map(|fault| fault.after_grace(grace));

    let of_route = |reason, hint, Judged { route, evidence, .. }: &Judged| {
        Fault::new(reason, format!("route {route}: {evidence}"), hint)
    };
    let unknown = survey.having(Standing::Unknown).filter(|_| !survey.is_detached).map(|judged| {
        let hint = "Use a token that sees every address of the subnet, or check these next hops by hand";
        of_route(Reason::CheckFailed, hint, judged)
    });
    let conflicting = survey.having(Standing::Conflicting).map(|judged| {
        let hint =
            "Compare with the Nodes' spec.podCIDRs and delete the old route by hand, or set `nodes = true`";
        of_route(Reason::ConflictingRoutes, hint, judged)
    });

    let faults =
        with_grace.chain(unknown).chain(conflicting).map(|fault| fault.listed_together().cluster_wide());
    let nodes_failure = survey.nodes_failure.clone().map(|fault| fault.with_key("nodes"));
    Findings {
        is_partial: nodes_failure.is_some(),
        counted: vec![(Gauge::StaleRoutes, Reason::StaleRoute)],
        ..Findings::new(summary(survey)).with(nodes_failure).with(faults)
    }
}

/// It is shown only while no fault has outlasted its grace.
fn summary(survey: &Survey) -> String {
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
    match Vec::from_iter(parts).join(", ") {
        parts if parts.is_empty() => "there are no routes".into(),
        parts => format!("routes: {parts}"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Route;
    use super::*;
    use crate::duration::MINUTE;
    use crate::watch::pod_network::Missing;

    fn survey(standings: &[Standing]) -> Survey {
        let judged = |(number, &standing)| {
            let route =
                Route { prefix: format!("10.1.{number}.0/24"), next_hop: "10.0.0.4".into(), name: None };
            Judged { route, standing, evidence: "why".into() }
        };
        let routes = standings.iter().enumerate().map(judged).collect();
        Survey { routes, missing: Vec::new(), is_detached: false, nodes_failure: None }
    }

    #[test]
    fn each_route_is_a_fault_and_only_what_may_pass_has_a_grace() {
        use Standing::*;
        let missing = vec![Missing { node: "n".into(), prefix: "10.2.0.0/24".parse().unwrap() }];
        for (survey, expected) in [
            (survey(&[Live, Foreign, Unjudged]), ""),
            (survey(&[Stale, Stale]), "StaleRoute 60s, StaleRoute 60s"),
            (survey(&[Conflicting, Unknown]), "CheckFailed 0ns, ConflictingRoutes 0ns"),
            (Survey { is_detached: true, ..survey(&[Unknown]) }, "TableDetached 60s"),
            (Survey { missing, ..survey(&[Stale]) }, "StaleRoute 60s, RouteMissing 60s"),
        ] {
            let faults = of(&survey, "pods", MINUTE).faults;
            let found = faults.iter().map(|fault| format!("{} {:?}", fault.reason, fault.grace));
            assert_eq!(Vec::from_iter(found).join(", "), expected);
            assert!(faults.iter().all(|fault| fault.cluster_wide));
        }
    }

    #[test]
    fn without_the_nodes_the_findings_are_partial_and_the_clouds_evidence_counts() {
        let nodes_failure = Some(Fault::new(Reason::CheckFailed, "no API server", ""));
        let findings = of(&Survey { nodes_failure, ..survey(&[Standing::Stale]) }, "pods", MINUTE);
        assert!(findings.is_partial);
        assert_eq!(findings.reasons(), [Reason::StaleRoute, Reason::CheckFailed]);
    }
}
