//! `[backup.NAME]`

use std::rc::Rc;
use std::time::Duration;

use anyhow::bail;
use futures_util::future::LocalBoxFuture;
use glob::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use super::url::location;
use crate::config::{BadKey, FilePath, HttpUrl, Period, SecretFile, Tls, bad_key, require};
use crate::duration::{HOUR, MINUTE};
use crate::remote::objects::Location;
use crate::remote::{self, s3};
use crate::token::config::Issuer;
use crate::watch::etcd::config::Etcd;
use crate::watch::{Config, Context, Driver, Kind, Section};

#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    pub location: Location,
    /// The name of a token of the right issuer. A directory and S3 have none.
    pub token: Option<String>,
    pub pattern: Option<Pattern>,
    pub max_age: Duration,
    pub every: Duration,
    pub verify: bool,
    pub verify_every: Duration,
    /// The section to compare with, and its name.
    pub etcd: Option<(String, Etcd)>,
}

/// Watches the age of the newest backup, and can verify that it would restore. Empty objects,
/// unfinished uploads, logs and checksums never count.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// `https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/`, `swift://CONTAINER/PREFIX/`,
    /// `s3://BUCKET/PREFIX/` or `file:///DIR/`. The prefix is optional, and always a folder. Swift and S3
    /// names are not escaped. A Blob URL takes no SAS; for an emulator at an address or a name with no dot,
    /// use `https://HOST:PORT/ACCOUNT/CONTAINER/PREFIX/`. In a directory, `lost+found` and links to
    /// directories are skipped.
    url: String,
    /// The name of a token section. A directory and S3 need none.
    token: Option<String>,
    /// A private CA of the store.
    ca: Option<FilePath>,
    /// A glob for the names that count, below the prefix. Logs, checksums and hidden files count only if it
    /// spells out their ending or their dot. These never count: empty objects, etcd-manager's `control/`,
    /// unfinished uploads (`*.part`, `*.tmp`, segments), and objects with no date or one over 5 minutes
    /// ahead.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// If the newest backup is older than this, it is Stale. A new RKE2 or k3s server with no snapshot is
    /// Pending for this long.
    #[serde_inline_default(Period(45 * MINUTE))]
    max_age: Period,
    /// The time between listings.
    #[serde_inline_default(Period(5 * MINUTE))]
    every: Period,
    /// Download the newest backup, and check that it is a whole etcd snapshot.
    #[serde(default)]
    verify: bool,
    /// The name of an etcd section. A verified backup must hold its cluster, and open with its `encryption_config`.
    etcd: Option<String>,
    /// The time between verifications, while the last one was good. The agent also verifies at its start,
    /// when the keys change, and when the verified backup is replaced or deleted. It verifies a new backup at
    /// once after a bad one, after a gap over `max_age`, or if its first bytes look wrong. Results outlast a
    /// restart.
    #[serde_inline_default(Period(6 * HOUR))]
    verify_every: Period,
    /// For S3: the server's URL. The default is `AWS_ENDPOINT_URL`, or else AWS.
    endpoint: Option<HttpUrl>,
    /// For S3: the bucket's region. The default is `AWS_REGION`, the profile's region in `~/.aws/config`, or else `us-east-1`.
    region: Option<String>,
    /// For S3: an AWS credentials file, or a file of `AWS_*=` or kops's `S3_*=` lines. The default is the
    /// `AWS_*` variables, or else `~/.aws/credentials`. Instance roles are not used.
    credentials: Option<SecretFile>,
    /// For S3: the profile in that file. The default is `AWS_PROFILE`, or else `default`.
    profile: Option<String>,
}

impl Backup {
    pub fn etcd_section(&self) -> Option<(&str, &Etcd)> {
        self.etcd.as_ref().map(|(name, etcd)| (name.as_str(), etcd))
    }
}

impl Kind for Backup {
    const NAME: &'static str = "backup";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let mut location = location(&keys.url, Tls::trusting(keys.ca)).map_err(|why| bad_key("url", why))?;
        let s3_keys = [
            ("endpoint", keys.endpoint.is_some()),
            ("region", keys.region.is_some()),
            ("credentials", keys.credentials.is_some()),
            ("profile", keys.profile.is_some()),
        ];
        if let Location::S3 { settings, .. } = &mut location {
            require(
                keys.region.as_deref().is_none_or(s3::Settings::is_region),
                "region",
                "takes a name such as eu-west-1",
            )?;
            settings.endpoint = keys.endpoint.map(|url| url.0);
            settings.region = keys.region;
            settings.credentials = keys.credentials.map(|file| file.0);
            settings.profile = keys.profile;
        } else if let Some((key, _)) = s3_keys.into_iter().find(|(_, is_set)| *is_set) {
            return Err(bad_key(key, "is only for a url that begins with s3://"));
        }
        check_token(&location, keys.token.as_deref(), config).map_err(|why| bad_key("token", why))?;
        let pattern = keys.pattern.map(|text| Pattern::new(text.trim_start_matches('/')));
        let pattern = pattern.transpose().map_err(|error| bad_key("match", error.msg))?;
        let etcd = keys.etcd.map(|name| config.get::<Etcd>(&name).map(|etcd| (name, etcd.clone())));
        Ok(Self {
            location,
            token: keys.token,
            pattern,
            max_age: keys.max_age.0,
            every: keys.every.0,
            verify: keys.verify,
            verify_every: keys.verify_every.0,
            etcd: etcd.transpose().map_err(|why| bad_key("etcd", why))?,
        })
    }
}

impl Section for Backup {
    fn start(&self, context: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = super::BackupWatcher::new(self.clone(), context, &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        let mut warnings = match &self.location {
            Location::Blob { container, tls, .. } => remote::tls::validate(container, tls),
            Location::Swift { ca, .. } => {
                remote::tls::load(&Tls { ca: ca.clone(), ..Tls::default() }).map(|_| Vec::new())
            }
            Location::S3 { settings, .. } => match settings.account()?.endpoint {
                Some(endpoint) => remote::tls::validate(&endpoint, &settings.tls),
                None => remote::tls::load(&settings.tls).map(|_| Vec::new()),
            },
            Location::Directory(_) => Ok(Vec::new()),
        }?;
        if self.etcd.is_some() && !self.verify {
            warnings.push("the agent uses `etcd` only with verify = true".into());
        }
        Ok(warnings)
    }
}

fn check_token(location: &Location, name: Option<&str>, config: &Config) -> anyhow::Result<()> {
    match (location, name.map(|name| config.token(name)).transpose()?.map(|token| &token.issuer)) {
        (Location::Directory(_) | Location::S3 { .. }, None)
        | (Location::Blob { .. }, Some(Issuer::Azure(_)))
        | (Location::Swift { .. }, Some(Issuer::Keystone(_))) => Ok(()),
        (Location::Directory(_), _) => bail!("a local directory takes no token"),
        (Location::S3 { .. }, _) => bail!("S3 takes no token; name a file in `credentials`"),
        (Location::Blob { .. }, _) => bail!("must name a token with issuer = \"azure\""),
        (Location::Swift { .. }, _) => bail!("must name a token with issuer = \"keystone\""),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_bad_section_is_refused_with_the_way_to_write_it() {
        for (keys, advice) in [
            ("url = 'azureblob://c/p'", "https://ACCOUNT.blob.core.windows.net/c/p/"),
            ("url = 'gs://bucket/p'", "swift://CONTAINER/PREFIX/"),
            ("url = 's3://key:hunter2@bucket/p'", "names no bucket"),
            ("url = 's3://b'\ntoken = 't'", "`credentials`"),
            ("url = 's3://b'\nregion = 'a.b/'", "such as eu-west-1"),
            ("url = 'file:///d'\nregion = 'r'", "only for a url"),
            ("url = 'file:///d'\netcd = 'main'", "no [etcd.main]"),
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
