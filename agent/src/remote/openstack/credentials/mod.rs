//! OpenStack credentials, from whichever kind of file a node has.
//!
//! Each format is read into [`Settings`], and those are resolved into [`Credentials`].
//! No error quotes a line of a file, since any line may hold a secret.

mod clouds;
mod ini;
mod openrc;
mod resolve;
mod settings;
mod source;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use self::settings::Settings;
use crate::config::Tls;
use crate::remote::{Error, Secret};

/// Where the credentials are, and what overrides them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// Where it is absent, the credentials are the `OS_*` variables of the environment.
    pub credentials: Option<PathBuf>,
    pub cloud: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub region: Option<String>,
    pub interface: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    /// Ends in `/v3`.
    pub auth_url: String,
    pub method: Method,
    /// The password, or the application credential's secret.
    pub secret: Secret,
    pub region: Option<String>,
    pub interface: String,
    pub tls: Tls,
    /// What was read as its own program reads it, but perhaps not as its author meant.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Password { user: Named, scope: Option<Scope> },
    ApplicationCredentialId(String),
    ApplicationCredentialName { name: String, user: Named },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Project(Named),
    Domain(Domain),
    System,
    Trust(String),
}

/// A user or a project.
#[derive(Clone, Debug, PartialEq)]
pub enum Named {
    Id(String),
    Name(String, Domain),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    Id(String),
    Name(String),
}

/// Reads the credentials, and checks the certificates that they name. It blocks.
pub fn load(config: &Config) -> Result<Credentials, Error> {
    load_noting_files(config, &mut Vec::new())
}

/// The same, and adds to `files` each path that has a say in the result, be it there or not.
pub fn load_noting_files(config: &Config, files: &mut Vec<PathBuf>) -> Result<Credentials, Error> {
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    source::load(config, &environment, files)
}
