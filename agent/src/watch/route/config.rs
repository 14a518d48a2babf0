//! `[route.NAME]`

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::RouteWatcher;
use super::look::Scope;
use crate::config::{BadKey, Prefix, require};
use crate::duration::SECOND;
use crate::remote;
use crate::watch::kubernetes::Cluster;
use crate::watch::{Config, Context, Driver, Kind, Section};

/// Each address costs two lookups whenever the tables change.
const MAX_ADDRESSES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// Addresses that need a usable route.
    pub to: Vec<IpAddr>,
    /// The gateways that such a route may use; any, if there are none.
    pub via: Vec<IpAddr>,
    /// Likewise for its link.
    pub dev: Vec<String>,
    pub to_grace: Duration,
    /// The routes inside these prefixes need next hops that answer.
    pub within: Vec<IpNet>,
    pub within_grace: Duration,
    /// Whose Nodes the routes inside `within` are compared with.
    pub nodes: Option<Cluster>,
}

/// Watches the kernel's routes. It needs `to`, `within` or both.
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// Addresses that need a usable route, up to 1,000. Each is judged as `ip route get` shows it, with no
    /// mark, source address or port. Nothing is sent until other traffic finds the gateway dead; it is then
    /// asked every 5 s.
    #[serde(default)]
    to: Vec<IpAddr>,
    /// The gateways that the routes to `to` may use.
    #[serde(default)]
    via: Vec<IpAddr>,
    /// The links that the routes to `to` may use.
    #[serde(default)]
    dev: Vec<String>,
    /// Prefixes whose routes need a next hop that answers. Every 5 s, the kernel resolves each gateway whose
    /// entry is absent, stale or failed. With more gateways than half of `gc_thresh3`, the subject is
    /// unknown, since a full neighbour table would cut the host off.
    #[serde(default)]
    within: Vec<Prefix>,
    /// Also compares the routes inside `within` with the Nodes' podCIDRs and addresses. It needs `[kubernetes]`, and
    /// a network plugin that routes by podCIDR.
    #[serde(default)]
    nodes: bool,
    /// How long a fault must last. The default is `"5s"` for `to`, and `"30s"` for `within`.
    grace: Option<Duration>,
}

impl Kind for Route {
    const NAME: &'static str = "route";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let Keys { to, via, dev, within, nodes, grace } = keys;
        require(!nodes || !within.is_empty(), "nodes", "needs `within` beside it")?;
        let to: Vec<_> = to.iter().map(IpAddr::to_canonical).collect();
        if to.is_empty() {
            require(!within.is_empty(), "to", "is missing; give `to`, `within` or both")?;
            require(via.is_empty(), "via", "needs `to` beside it")?;
            require(dev.is_empty(), "dev", "needs `to` beside it")?;
        }
        require(
            to.len() <= MAX_ADDRESSES,
            "to",
            format_args!("has more than the limit of {MAX_ADDRESSES} addresses"),
        )?;
        let are_hosts = !to.iter().any(IpAddr::is_unspecified);
        require(are_hosts, "to", "takes hosts; for the default route, name a host that lies behind it")?;
        let (to_grace, within_grace) = (grace.unwrap_or(5 * SECOND), grace.unwrap_or(30 * SECOND));
        Ok(Self {
            to,
            via,
            dev,
            to_grace,
            within: within.iter().map(|prefix| prefix.0).collect(),
            within_grace,
            nodes: nodes.then(|| Cluster::of(config, "nodes")).transpose()?,
        })
    }
}

impl Section for Route {
    fn start(&self, context: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = RouteWatcher::new(Scope::Section(self.clone()), context.mode, &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        self.nodes.as_ref().map_or(Ok(Vec::new()), Cluster::validate)
    }
}

/// The host's own routes. What a section watches is left to that section, so that one fault raises one subject.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelRoutes {
    /// Those of all sections.
    pub to: BTreeSet<IpAddr>,
    pub within: Vec<IpNet>,
}

impl KernelRoutes {
    pub fn of(config: &Config) -> Self {
        let sections = || config.all::<Route>().map(|(_, section)| section);
        Self {
            to: sections().flat_map(|section| section.to.clone()).collect(),
            within: sections().flat_map(|section| section.within.clone()).collect(),
        }
    }
}

impl Section for KernelRoutes {
    fn start(&self, context: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = RouteWatcher::new(Scope::Host(self.clone()), context.mode, &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(keys: &str) -> Result<Route, String> {
        let config = Config::parse("/c.toml".as_ref(), &format!("[route.r]\n{keys}"));
        Ok(config.map_err(|error| error.to_string())?.get::<Route>("r").unwrap().clone())
    }

    #[test]
    fn each_half_has_its_own_default_grace() {
        let graces = |keys| read(keys).map(|route| (route.to_grace.as_secs(), route.within_grace.as_secs()));
        assert_eq!(graces("to = '192.0.2.4'"), Ok((5, 30)));
        assert_eq!(graces("within = ['10.0.0.0/8', 'fd00::/8']\ngrace = '0s'"), Ok((0, 0)));
    }

    #[test]
    fn a_section_that_could_watch_nothing_is_refused() {
        for (keys, complaint) in [
            ("", "give `to`, `within` or both"),
            ("to = []", "give `to`, `within` or both"),
            ("within = '10.0.0.0/8'\ndev = 'eth0'", "`route.r.dev`: needs `to`"),
            ("to = '192.0.2.4'\nnodes = true", "needs `within`"),
            ("within = '10.0.0.0/8'\nnodes = true", "add a [kubernetes] table"),
            ("to = '0.0.0.0'", "for the default route"),
            ("to = '10.0.0.0/8'", "is not a valid IP address"),
        ] {
            assert!(read(keys).unwrap_err().contains(complaint), "{keys}");
        }
    }
}
