//! `[identity_endpoint]` and `[metrics]`

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::Error;
use super::table::Table;
use super::value::NewFile;

#[derive(Clone, Debug, PartialEq)]
pub struct IdentityEndpoint {
    pub listen: SocketAddr,
    pub secret_file: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    pub textfile: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
}

pub(super) fn identity_endpoint(table: &Table) -> Result<IdentityEndpoint, Error> {
    table.allow(&["listen", "secret_file"])?;
    let listen = table.or("listen", SocketAddr::from((Ipv4Addr::LOCALHOST, 8169)))?;
    if !listen.ip().is_loopback() {
        return Err(table.error("listen", "must be a loopback address, since tokens travel unencrypted"));
    }
    Ok(IdentityEndpoint { listen, secret_file: table.required("secret_file")? })
}

pub(super) fn metrics(table: &Table) -> Result<Metrics, Error> {
    table.allow(&["textfile", "listen"])?;
    Ok(Metrics {
        textfile: table.optional("textfile")?.map(|NewFile(path)| path),
        listen: table.optional("listen")?,
    })
}
