//! Picks each service's endpoint out of the catalog.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::remote::quote;

/// Only these stay in memory with the token, so the size of a catalog costs nothing later.
const USED_SERVICES: [&str; 2] = ["network", "object-store"];
const MAX_URL: usize = 2048;

#[derive(Deserialize)]
pub struct Service {
    #[serde(rename = "type")]
    kind: Option<String>,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: Option<String>,
    region_id: Option<String>,
    region: Option<String>,
    url: Option<String>,
}

impl Endpoint {
    /// `None` for an endpoint that serves every region.
    fn region(&self) -> Option<&str> {
        self.region_id.as_deref().or(self.region.as_deref()).filter(|region| !matches!(*region, "" | "*"))
    }

    fn interface(&self) -> &str {
        self.interface.as_deref().unwrap_or("public")
    }
}

pub fn endpoints(
    catalog: &[Service],
    region: Option<&str>,
    interface: &str,
) -> BTreeMap<String, Result<String, String>> {
    let mut by_kind = BTreeMap::<&str, Vec<&Endpoint>>::new();
    for service in catalog {
        if let Some(kind) = &service.kind {
            let is_usable =
                |endpoint: &&Endpoint| endpoint.url.as_ref().is_some_and(|url| url.len() <= MAX_URL);
            by_kind.entry(kind).or_default().extend(service.endpoints.iter().flatten().filter(is_usable));
        }
    }
    by_kind.retain(|_, offered| !offered.is_empty());
    let find = |kind| match by_kind.get(kind) {
        Some(offered) => choose(kind, offered, region, interface),
        None if by_kind.is_empty() => {
            Err("Keystone's catalog is empty; is the token scoped to a project?".into())
        }
        None => {
            let offered = Vec::from_iter(by_kind.keys().copied()).join(", ");
            Err(format!("Keystone's catalog has no {kind} service, only {}", quote(&offered, &[])))
        }
    };
    USED_SERVICES.map(|kind| (kind.into(), find(kind))).into()
}

fn choose(
    kind: &str,
    offered: &[&Endpoint],
    region: Option<&str>,
    interface: &str,
) -> Result<String, String> {
    let ours = || offered.iter().filter(|endpoint| endpoint.interface() == interface);
    let in_region = |region| ours().find(|endpoint| endpoint.region() == region);
    let found = match (region, ours().next()) {
        (Some(_), _) => in_region(region).or_else(|| in_region(None)),
        (None, Some(first))
            if ours().all(|other| other.region() == first.region() || other.url == first.url) =>
        {
            Some(first)
        }
        (None, _) => in_region(None),
    };
    found.and_then(|endpoint| endpoint.url.clone()).ok_or_else(|| {
        let describe = |endpoint: &&Endpoint| {
            format!("{} in {}", endpoint.interface(), endpoint.region().unwrap_or("*"))
        };
        let offers = Vec::from_iter(offered.iter().map(describe).collect::<BTreeSet<_>>()).join(", ");
        let wanted = match region {
            Some(region) => format!("no {interface} {kind} endpoint in {region}"),
            None if ours().next().is_some() => format!("{kind} in several regions"),
            None => format!("no {interface} {kind} endpoint"),
        };
        format!(
            "Keystone's catalog has {wanted}; set `region` and `interface` to one of: {}",
            quote(&offers, &[])
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_endpoint_is_the_right_one_or_else_the_offers_are_listed() {
        let catalog: Vec<Service> = serde_json::from_value(json!([
            {"type": "object-store", "endpoints": [
                {"interface": "public", "region_id": "a", "url": "public-a"},
                {"interface": "internal", "region": "a", "url": "internal-a"}]},
            {"type": "object-store", "endpoints": [{"interface": "public", "region_id": "b", "url": "public-b"}]},
            {"type": "network", "endpoints": [
                {"interface": "public", "region_id": "*", "url": "anywhere"},
                {"interface": "public", "region_id": "b", "url": "dns-b"}]},
            {"type": "empty", "endpoints": null},
            {},
        ]))
        .unwrap();
        for (kind, region, interface, expected) in [
            ("object-store", Some("b"), "public", "public-b"),
            ("object-store", Some("a"), "internal", "internal-a"),
            ("object-store", None, "internal", "internal-a"),
            ("network", Some("a"), "public", "anywhere"),
            ("network", Some("b"), "public", "dns-b"),
            ("network", None, "public", "anywhere"),
        ] {
            assert_eq!(endpoints(&catalog, region, interface)[kind].as_deref(), Ok(expected));
        }
        for (region, interface, cause) in [
            (None, "public", "object-store in several regions"),
            (Some("b"), "internal", "no internal object-store endpoint in b"),
            (None, "admin", "no admin object-store endpoint"),
        ] {
            let error = endpoints(&catalog, region, interface)["object-store"].clone().unwrap_err();
            assert!(
                error.contains(cause) && error.ends_with("internal in a, public in a, public in b"),
                "{error}"
            );
        }
        assert_eq!(
            Vec::from_iter(endpoints(&catalog, None, "public").into_keys()),
            ["network", "object-store"]
        );
    }
}
