//! `[backup.NAME]`

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use futures_util::future::LocalBoxFuture;
use glob::Pattern;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;
use url::Url;

use crate::config::{BadKey, FilePath, Period, Tls, bad_key};
use crate::duration::MINUTE;
use crate::remote;
use crate::token::config::Issuer;
use crate::watch::{Config, Context, Driver, Kind, Section};

const FORMS: &str =
    "https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/, swift://CONTAINER/PREFIX/ or file:///DIR/";

#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    pub location: Location,
    /// The name of a token of the right issuer. A directory has none.
    pub token: Option<String>,
    pub pattern: Option<Pattern>,
    pub max_age: Duration,
    pub every: Duration,
}

/// Each prefix is empty or ends in a slash.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Blob { container: Url, prefix: String, tls: Tls },
    Swift { container: String, prefix: String, ca: Option<PathBuf> },
    Directory(PathBuf),
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Blob { container, prefix, .. } => write!(f, "{container}/{prefix}"),
            Self::Swift { container, prefix, .. } => write!(f, "swift://{container}/{prefix}"),
            Self::Directory(path) => path.display().fmt(f),
        }
    }
}

/// Watches the age of the newest backup. Empty objects never count.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// `https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/`, `swift://CONTAINER/PREFIX/` or `file:///DIR/`.
    url: String,
    /// The name of a token section. A directory needs none.
    token: Option<String>,
    /// A private CA of the store.
    ca: Option<FilePath>,
    /// A glob for the names that count, below the prefix.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// If the newest backup is older than this, it is Stale.
    #[serde_inline_default(Period(45 * MINUTE))]
    max_age: Period,
    /// The time between listings.
    #[serde_inline_default(Period(5 * MINUTE))]
    every: Period,
}

impl Kind for Backup {
    const NAME: &'static str = "backup";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let location = location(&keys.url, Tls::trusting(keys.ca)).map_err(|why| bad_key("url", why))?;
        check_token(&location, keys.token.as_deref(), config).map_err(|why| bad_key("token", why))?;
        let pattern = keys.pattern.map(|text| Pattern::new(text.trim_start_matches('/')));
        let pattern = pattern.transpose().map_err(|error| bad_key("match", error.msg))?;
        Ok(Self { location, token: keys.token, pattern, max_age: keys.max_age.0, every: keys.every.0 })
    }
}

impl Section for Backup {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        driver.drive(super::BackupWatcher::new(self.clone(), context))
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        match &self.location {
            Location::Blob { container, tls, .. } => remote::tls::validate(container, tls),
            Location::Swift { ca, .. } => {
                remote::tls::load(&Tls { ca: ca.clone(), ..Tls::default() }).map(|_| Vec::new())
            }
            Location::Directory(_) => Ok(Vec::new()),
        }
    }
}

fn check_token(location: &Location, name: Option<&str>, config: &Config) -> anyhow::Result<()> {
    match (location, name.map(|name| config.token(name)).transpose()?.map(|token| &token.issuer)) {
        (Location::Directory(_), None)
        | (Location::Blob { .. }, Some(Issuer::Azure(_)))
        | (Location::Swift { .. }, Some(Issuer::Keystone(_))) => Ok(()),
        (Location::Directory(_), _) => bail!("a local directory takes no token"),
        (Location::Blob { .. }, _) => bail!("must name a token with issuer = \"azure\""),
        (Location::Swift { .. }, _) => bail!("must name a token with issuer = \"keystone\""),
    }
}

fn location(text: &str, tls: Tls) -> anyhow::Result<Location> {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    match scheme.to_lowercase().as_str() {
        "https" | "http" => blob(&parse_url(text)?, tls),
        // As kops reads it: the names are plain text, with nothing escaped.
        "swift" => match rest.split_once('/').unwrap_or((rest, "")) {
            ("" | "." | "..", _) => bail!("names no container; write swift://CONTAINER/PREFIX/"),
            (container, prefix) => {
                Ok(Location::Swift { container: container.into(), prefix: folder(prefix), ca: tls.ca })
            }
        },
        "file" => parse_url(text)?
            .to_file_path()
            .map(Location::Directory)
            .map_err(|()| anyhow!("must have three slashes, as in file:///var/backups/")),
        "azureblob" => {
            let path = rest.split('?').next().unwrap_or_default().trim_end_matches('/');
            Err(anyhow!(
                "azureblob:// means different things in different kops versions; write \
                 https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/, which is \
                 https://ACCOUNT.blob.core.windows.net/{path}/ if yours begins with the container"
            ))
        }
        _ => bail!("must be {FORMS}"),
    }
}

fn parse_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).map_err(|error| anyhow!("is not a URL ({error})"))?;
    ensure!(
        url.username().is_empty() && [url.password(), url.query(), url.fragment()] == [None; 3],
        "must not hold a password, a SAS or any other query; in a name, write ? as %3F and # as %23"
    );
    Ok(url)
}

fn blob(url: &Url, tls: Tls) -> anyhow::Result<Location> {
    // An emulator has no host name for each account, so the account comes first in its path.
    let is_emulator = url.domain().is_none_or(|domain| !domain.contains('.'));
    ensure!(
        url.scheme() != "http" || is_emulator,
        "must begin with https://, or the token would travel in the clear"
    );
    let steps: Vec<_> = url.path().trim_matches('/').split('/').collect();
    let has_account = steps.len() > 1 && (is_emulator || steps[0] == "devstoreaccount1");
    let (head, prefix) = steps.split_at(1 + usize::from(has_account));
    ensure!(
        !head.contains(&""),
        "names no container; write https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/"
    );
    let mut container = url.clone();
    container.set_path(&head.join("/"));
    Ok(Location::Blob {
        container,
        prefix: folder(&percent_decode_str(&prefix.join("/")).decode_utf8_lossy()),
        tls,
    })
}

/// With the final slash, `etcd/main` does not take in `etcd/main-old`.
fn folder(prefix: &str) -> String {
    match prefix.trim_matches('/') {
        "" => String::new(),
        prefix => format!("{prefix}/"),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_url_splits_into_a_container_and_a_prefix() {
        for (url, expected) in [
            ("https://a.blob.core.windows.net/c/p/q/", ("https://a.blob.core.windows.net/c", "p/q/")),
            ("https://a.blob.core.windows.net/c", ("https://a.blob.core.windows.net/c", "")),
            ("https://a.b/c/x%20y+z&=é", ("https://a.b/c", "x y+z&=é/")),
            ("https://127.0.0.1:10000/account/c/p", ("https://127.0.0.1:10000/account/c", "p/")),
            ("http://localhost:10000/account/c/", ("http://localhost:10000/account/c", "")),
            ("swift://My Backups/100%/main", ("My Backups", "100%/main/")),
            ("swift://c", ("c", "")),
        ] {
            let (container, prefix) = match location(url, Tls::default()).unwrap() {
                Location::Blob { container, prefix, .. } => (container.into(), prefix),
                Location::Swift { container, prefix, .. } => (container, prefix),
                Location::Directory(_) => panic!("{url} is not local"),
            };
            assert_eq!((container.as_str(), prefix.as_str()), expected);
        }
        assert_eq!(location("file:///a%20b/", Tls::default()).unwrap(), Location::Directory("/a b".into()));
    }

    #[test]
    fn a_bad_section_is_refused_with_the_way_to_write_it() {
        for (keys, advice) in [
            ("url = 'azureblob://c/p'", "https://ACCOUNT.blob.core.windows.net/c/p/"),
            ("url = 's3://bucket/p'", "swift://CONTAINER/PREFIX/"),
            ("url = '/var/backups'", "file:///DIR/"),
            ("url = 'file://var/backups'", "three slashes"),
            ("url = 'https://a.b/'", "no container"),
            ("url = 'swift:///p'", "no container"),
            ("url = 'http://a.b/c'", "in the clear"),
            ("url = 'https://a.b/c?sig=hunter2'", "SAS"),
            ("url = 'https://a.b/c'", "issuer = \"azure\""),
            ("url = 'https://a.b/c'\ntoken = 'other'", "no [token.other]"),
            ("url = 'swift://c'\ntoken = 't'", "issuer = \"keystone\""),
            ("url = 'file:///d'\ntoken = 't'", "takes no token"),
            ("url = 'file:///d'\nmatch = '[a'", "`backup.b.match`"),
        ] {
            let text = format!("[token.t]\nissuer = 'azure'\nresource = 'r'\n[backup.b]\n{keys}");
            let error = Config::parse(Path::new("/c.toml"), &text).unwrap_err().to_string();
            assert!(error.contains(advice) && !error.contains("hunter2"), "{keys}: {error}");
        }
    }
}
