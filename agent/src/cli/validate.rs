//! `hostkeel validate`

use std::path::Path;

use url::{Host, Url};

use super::{Exit, Outcome, output};
use crate::config::{Config, Section, Tls};
use crate::text::printable;
use crate::token::config::{Issuer, Token};
use crate::token::{endpoint, keystone};
use crate::watch::backup::config::{Backup, Location};
use crate::watch::cloud_routes::config::{CloudRoutes, Place};
use crate::watch::reach::config::Reach;
use crate::{daemon, remote, watch};

pub fn run(path: &Path) -> Outcome {
    let config = Config::load(path)?;
    let mut warnings: Vec<String> = daemon::check_medium(&config).err().into_iter().collect();
    let mut errors = Vec::new();
    for (subject, section) in &config.sections {
        if let Some(url) = token_in_the_clear(section) {
            warnings.push(format!("{subject}: the token would travel to {url} in the clear; use https://"));
        }
        match check_files(section) {
            Ok(notes) => warnings.extend(notes.iter().map(|note| format!("{subject}: {note}"))),
            Err(remote::Error::Absent(why)) => warnings.push(format!("{subject}: {why}")),
            Err(error) => errors.push(format!("{subject}: {error}")),
        }
    }
    if let Some(settings) = &config.identity_endpoint
        && let Err(verdict) = endpoint::read_secret(&settings.secret_file)
    {
        if settings.secret_file.exists() { &mut errors } else { &mut warnings }.push(verdict.message);
    }
    if !path.exists() && !path.with_file_name("conf.d").exists() {
        warnings.push(format!("{} does not exist, so the defaults apply", path.display()));
    }
    for line in warnings.iter().map(|warning| format!("warning: {warning}")).chain(errors.iter().cloned()) {
        output::complain(&printable(&line));
    }
    if !errors.is_empty() {
        return Ok(Exit::Usage);
    }
    output::print("The config is valid.\n").map(|()| Exit::Healthy)
}

fn token_in_the_clear(section: &Section) -> Option<&Url> {
    let url = match section {
        Section::Backup(Backup { location: Location::Blob { container, .. }, .. }) => container,
        Section::CloudRoutes(CloudRoutes { place: Place::Azure(table), .. }) => &table.arm_url,
        _ => return None,
    };
    let is_local = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "http" && !is_local).then_some(url)
}

/// Gives warnings.
fn check_files(section: &Section) -> Result<Vec<String>, remote::Error> {
    let tls = match section {
        Section::Token(Token { issuer: Issuer::Keystone(config), .. }) => return keystone::validate(config),
        Section::Etcd(etcd) => return watch::etcd::validate(etcd).map(|()| Vec::new()),
        Section::Reach(Reach { tls, .. })
        | Section::Backup(Backup { location: Location::Blob { tls, .. }, .. }) => tls.clone(),
        Section::Backup(Backup { location: Location::Swift { ca, .. }, .. }) => {
            Tls { ca: ca.clone(), ..Tls::default() }
        }
        Section::CloudRoutes(CloudRoutes { place: Place::Azure(table), .. }) => table.tls.clone(),
        _ => Tls::default(),
    };
    remote::tls::load(&tls).map(|_| Vec::new())
}
