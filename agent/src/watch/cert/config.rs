//! `[cert.NAME]`

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use super::expiry::{WARN_BEFORE, WarnBefore};
use super::look::Inventory;
use crate::config::{BadKey, FilePath, Period, require};
use crate::duration::HOUR;
use crate::remote;
use crate::watch::{Config, Context, Driver, Kind, Section};

const MAX_PATHS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Cert {
    /// Each may be a glob.
    pub paths: Vec<PathBuf>,
    pub warn_before: WarnBefore,
    pub every: Duration,
}

/// Warns before certificates expire, and names a program that still holds an old one. It only reads.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// Certificate files, bundles and kubeconfigs. Each may be a glob, in which `**` stands for any directories.
    /// Up to 256, which may match 1,000 files with 2,000 certificates. A glob may search 500 directories and
    /// 20,000 names.
    paths: Vec<FilePath>,
    /// How long before its end a certificate is due. A value that is written here holds for every
    /// certificate. The default is 30 days for one that kubeadm made, or that lives for over 100 days. A
    /// shorter-lived one is due in the last quarter of its life. The kubelet's, and one that lives for up to
    /// 31 days, is due in the last tenth, and 30 days ahead at most.
    warn_before: Option<Duration>,
    /// The time between checks. A change to a file brings a check at once.
    #[serde_inline_default(Period(HOUR))]
    every: Period,
}

impl Kind for Cert {
    const NAME: &'static str = "cert";
    type Keys = Keys;

    fn from_keys(keys: Keys, _: &Config) -> Result<Self, BadKey> {
        let paths: Vec<_> = keys.paths.into_iter().map(|path| path.0).collect();
        require(
            (1..=MAX_PATHS).contains(&paths.len()),
            "paths",
            format_args!("takes 1 to {MAX_PATHS} paths"),
        )?;
        for path in &paths {
            let is_glob = glob::Pattern::new(&path.to_string_lossy()).is_ok();
            let rule = "`**` must be a whole directory name, and each `[` needs a `]`";
            require(is_glob, "paths", format_args!("{path:?} is not a glob: {rule}"))?;
        }
        let warn_before = keys.warn_before.map_or(WARN_BEFORE, WarnBefore::Always);
        Ok(Self { paths, warn_before, every: keys.every.0 })
    }
}

impl Section for Cert {
    fn start(&self, context: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = super::CertWatcher::new(self.clone(), context, &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        let problems = Inventory::read(&self.paths, &Default::default()).problems;
        // A broken file counts before one that may yet arrive.
        let worst = problems.into_values().min_by_key(|problem| matches!(problem, remote::Error::Absent(_)));
        worst.map_or(Ok(Vec::new()), Err)
    }
}
