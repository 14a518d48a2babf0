//! `[route.NAME]`

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use crate::config::table::Table;
use crate::config::{Config, Error};
use crate::duration::SECOND;

/// Each address costs two lookups whenever the tables change.
const MOST_ADDRESSES: usize = 1000;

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
}

pub fn parse(table: &Table, _: &Config) -> Result<Route, Error> {
    table.allow(&["to", "via", "dev", "within", "grace"])?;
    let to: Vec<IpAddr> = table.or("to", Vec::new())?;
    let route = Route {
        to: to.iter().map(IpAddr::to_canonical).collect(),
        via: table.or("via", Vec::new())?,
        dev: table.or("dev", Vec::new())?,
        to_grace: table.or("grace", 5 * SECOND)?,
        within: table.or("within", Vec::new())?,
        within_grace: table.or("grace", 30 * SECOND)?,
    };
    if to.is_empty() && route.within.is_empty() {
        return Err(table.error("to", "is missing; give `to`, `within` or both"));
    }
    if to.is_empty() && !(route.via.is_empty() && route.dev.is_empty()) {
        return Err(table.error(if route.via.is_empty() { "dev" } else { "via" }, "needs `to` beside it"));
    }
    if to.len() > MOST_ADDRESSES {
        return Err(table.error("to", format_args!("has more than the limit of {MOST_ADDRESSES} addresses")));
    }
    if route.to.iter().any(IpAddr::is_unspecified) {
        return Err(table.error("to", "takes hosts; for the default route, name a host that lies behind it"));
    }
    Ok(route)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Section;

    fn read(keys: &str) -> Result<Route, String> {
        let config = Config::parse("/c.toml".as_ref(), &format!("[route.r]\n{keys}"));
        match config.map_err(|error| error.to_string())?.section("route", "r") {
            Some(Section::Route(route)) => Ok(route.clone()),
            other => panic!("{other:?}"),
        }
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
            ("to = '0.0.0.0'", "for the default route"),
            ("to = '10.0.0.0/8'", "is not an IP address"),
        ] {
            assert!(read(keys).unwrap_err().contains(complaint), "{keys}");
        }
    }
}
