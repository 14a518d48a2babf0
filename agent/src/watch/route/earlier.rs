//! The routes that were there at earlier looks of this boot, and would be missed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::look::{Scope, Tables};
use crate::host::netlink::Hop;
use crate::host::store::Store;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    /// `IPv4` and `IPv6`, where the host has had a default route.
    defaults: BTreeSet<String>,
    /// The section's `within`, if the last routes seen inside it had a working hop. Deleting a dead route is a
    /// repair, not a loss.
    working_within: Option<Vec<String>>,
}

pub fn file(name: &str) -> String {
    format!("route-{name}")
}

/// For `hostkeel accept`: the routes that are gone are no longer missed.
pub fn accept(name: &str, store: &Store) {
    store.save_for_boot(&file(name), &Earlier::default());
}

impl Earlier {
    pub fn with(mut self, scope: &Scope, tables: &Tables, dead: &BTreeSet<Hop>) -> Self {
        self.defaults.extend(default_families(tables));
        if !tables.hops.is_empty() {
            let works = tables.hops.iter().any(|(hop, users)| users.link_is_up && !dead.contains(hop));
            self.working_within = within(scope).filter(|_| works);
        }
        self
    }

    pub fn lost_defaults(&self, tables: &Tables) -> Vec<String> {
        self.defaults.difference(&default_families(tables)).cloned().collect()
    }

    /// Nodes leave one by one. When all their routes go, a link has bounced or a table was flushed.
    pub fn has_lost_all(&self, scope: &Scope, tables: &Tables) -> bool {
        tables.hops.is_empty() && self.working_within.is_some() && self.working_within == within(scope)
    }
}

fn default_families(tables: &Tables) -> BTreeSet<String> {
    let family = |is_ipv4| if is_ipv4 { "IPv4" } else { "IPv6" };
    tables.defaults.iter().map(|default| family(default.prefix.addr().is_ipv4()).into()).collect()
}

fn within(scope: &Scope) -> Option<Vec<String>> {
    let Scope::Section(config) = scope else { return None };
    Some(config.within.iter().map(ToString::to_string).collect())
}
