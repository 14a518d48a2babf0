//! `[reach.NAME]`

use std::time::Duration;

use url::Url;

use crate::config::table::Table;
use crate::config::{Config, Error, Tls};
use crate::duration::{SECOND, human};

/// Two attempts, with every step of each taking this long, still end before a check counts as stuck.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// `http`, `https` or `tcp`, with a host and a port.
    pub url: Url,
    pub tls: Tls,
    pub every: Duration,
    /// For each step.
    pub timeout: Duration,
}

pub fn parse(table: &Table, _: &Config) -> Result<Reach, Error> {
    table.allow(&["url", "ca", "cert", "key", "every", "timeout"])?;
    let url: Url = table.required("url")?;
    if !["http", "https", "tcp"].contains(&url.scheme()) || url.host().is_none() {
        return Err(table.error("url", "must begin with https://, http:// or tcp://, and name a host"));
    }
    if url.port_or_known_default().is_none_or(|port| port == 0) {
        return Err(table.error("url", "needs a port, as in \"tcp://192.0.2.4:2380\""));
    }
    let timeout = table.period("timeout", 5 * SECOND)?;
    if timeout > LONGEST_TIMEOUT {
        return Err(table.error("timeout", format_args!("must be at most {}", human(LONGEST_TIMEOUT))));
    }
    Ok(Reach { url, tls: Tls::parse(table)?, every: table.period("every", 10 * SECOND)?, timeout })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_needs_a_known_scheme_a_host_and_a_port() {
        let read = |url| Config::parse("/c.toml".as_ref(), &format!("[reach.r]\nurl = '{url}'"));
        for url in ["https://api/readyz", "http://[::1]:8080", "tcp://192.0.2.4:2380", "TCP://etcd:1"] {
            assert!(read(url).is_ok(), "{url}");
        }
        for url in ["api:443", "ftp://api", "tcp://api", "tcp://api:0", "tcp:2380", "https://u:p@api"] {
            assert!(read(url).is_err(), "{url}");
        }
    }
}
