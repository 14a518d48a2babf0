//! The config: fragments are parsed, merged, and then validated into [`Config`].

mod common;
mod fragments;
pub mod serve;
mod subject;
pub mod table;
#[cfg(test)]
mod tests;
pub mod value;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use common::{Access, Hook, Tls};
pub use subject::{Selector, Subject};
use table::Table;

use crate::duration::SECOND;
use crate::token::config as token;
use crate::watch::backup::config as backup;
use crate::watch::cloud_routes::config as cloud_routes;
use crate::watch::consumer::config as consumer;
use crate::watch::etcd::config as etcd;
use crate::watch::file::config as file;
use crate::watch::mount::config as mount;
use crate::watch::reach::config as reach;
use crate::watch::route::config as route;

pub const DEFAULT_PATH: &str = "/etc/hostkeel/hostkeel.toml";

const SETTINGS: [&str; 9] = [
    "runtime_dir",
    "state_dir",
    "allow_disk",
    "watch_host",
    "startup_grace",
    "on_condition",
    "hook_timeout",
    "identity_endpoint",
    "metrics",
];

/// Reads one `[KIND.NAME]`, given the config so far.
type Parser = fn(&Table, &Config) -> Result<Section, Error>;

/// A section may refer to those of the kinds above it.
const KINDS: [(&str, Parser); 9] = [
    ("token", |table, config| token::parse(table, config).map(Section::Token)),
    ("mount", |table, config| mount::parse(table, config).map(Section::Mount)),
    ("route", |table, config| route::parse(table, config).map(Section::Route)),
    ("cloud_routes", |table, config| cloud_routes::parse(table, config).map(Section::CloudRoutes)),
    ("reach", |table, config| reach::parse(table, config).map(Section::Reach)),
    ("file", |table, config| file::parse(table, config).map(Section::File)),
    ("backup", |table, config| backup::parse(table, config).map(Section::Backup)),
    ("etcd", |table, config| etcd::parse(table, config).map(Section::Etcd)),
    ("consumer", |table, config| consumer::parse(table, config).map(Box::new).map(Section::Consumer)),
];

/// Says what is wrong, by file and line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub runtime_dir: PathBuf,
    pub state_dir: PathBuf,
    pub allow_disk: bool,
    pub startup_grace: Duration,
    pub hook_timeout: Duration,
    pub on_condition: Option<Hook>,
    pub identity_endpoint: Option<serve::IdentityEndpoint>,
    pub metrics: serve::Metrics,
    pub sections: BTreeMap<Subject, Section>,
}

/// All that one task needs to know. A reload starts the task again only if this differs.
#[derive(Clone, Debug, PartialEq)]
pub enum Section {
    Token(token::Token),
    Mount(mount::Mount),
    /// The disks that none of these sections covers.
    HostMounts(Vec<mount::Mount>),
    Route(route::Route),
    KernelRoutes,
    CloudRoutes(cloud_routes::CloudRoutes),
    Reach(reach::Reach),
    File(file::File),
    Backup(backup::Backup),
    Etcd(etcd::Etcd),
    Consumer(Box<consumer::Consumer>),
}

impl Config {
    /// Reads `path`, which need not exist, and the drop-ins beside it.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::validate(&fragments::merge(path)?)
    }

    /// For a config that does not load: no more than where the running agent is to be found.
    pub fn salvage(path: &Path) -> Result<Self, Error> {
        let blank = Self::parse(path, "")?;
        Ok(Self {
            runtime_dir: fragments::salvage(path, "runtime_dir").unwrap_or(blank.runtime_dir),
            state_dir: fragments::salvage(path, "state_dir").unwrap_or(blank.state_dir),
            ..blank
        })
    }

    /// Reads `text` as if it were the only file, at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        Self::validate(&Table::parse(path, text)?)
    }

    fn validate(top: &Table) -> Result<Self, Error> {
        top.allow(&[SETTINGS, KINDS.map(|(kind, _)| kind)].concat())?;
        let hook_timeout = top.period("hook_timeout", 30 * SECOND)?;
        let mut config = Self {
            runtime_dir: top.or("runtime_dir", "/run/hostkeel".into())?,
            state_dir: top.or("state_dir", "/var/lib/hostkeel".into())?,
            allow_disk: top.or("allow_disk", false)?,
            startup_grace: top.or("startup_grace", Duration::ZERO)?,
            hook_timeout,
            on_condition: Hook::parse(top, "on_condition", hook_timeout)?,
            identity_endpoint: top.table("identity_endpoint")?.map(serve::identity_endpoint).transpose()?,
            metrics: top.table("metrics")?.map(serve::metrics).transpose()?.unwrap_or_default(),
            sections: BTreeMap::new(),
        };
        for (kind, parse) in KINDS {
            if let Some(tables) = top.table(kind)? {
                config.add_sections(kind, tables, parse)?;
            }
        }
        if top.or("watch_host", true)? {
            config.add_host();
        }
        Ok(config)
    }

    fn add_sections(&mut self, kind: &str, tables: &Table, parse: Parser) -> Result<(), Error> {
        for name in tables.keys() {
            let subject = Subject::of_section(kind, name).map_err(|why| tables.error(name, why))?;
            let Ok(Some(table)) = tables.table(name) else {
                return Err(
                    tables.error(name, format_args!("belongs in a named section, as in [{kind}.NAME]"))
                );
            };
            let section = parse(table, self)?;
            self.sections.insert(subject, section);
        }
        Ok(())
    }

    fn add_host(&mut self) {
        let covered = self.sections.values().filter_map(|section| match section {
            Section::Mount(mount) => Some(mount.clone()),
            _ => None,
        });
        self.sections.insert(Subject::host_mounts(), Section::HostMounts(covered.collect()));
        self.sections.insert(Subject::kernel_routes(), Section::KernelRoutes);
    }

    pub fn section(&self, kind: &str, name: &str) -> Option<&Section> {
        self.sections.get(&Subject::new(kind, name))
    }

    pub fn tokens(&self) -> impl Iterator<Item = (&str, &token::Token)> {
        self.sections.iter().filter_map(|(subject, section)| match section {
            Section::Token(token) => Some((subject.name(), token)),
            _ => None,
        })
    }

    pub fn token(&self, name: &str) -> Result<&token::Token, String> {
        match self.section("token", name) {
            Some(Section::Token(token)) => Ok(token),
            _ => Err(format!("the config has no [token.{}]", name.escape_debug())),
        }
    }
}
