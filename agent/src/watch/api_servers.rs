//! Whether an API server on another node is ready. It needs no API server to find them.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use reqwest::header::AUTHORIZATION;
use rustls::pki_types::ServerName;
use secrecy::SecretString;
use tokio::time::timeout;
use url::Url;

use super::Config;
use super::etcd::config::Etcd;
use super::etcd::roster::Roster;
use super::reach::config::{Reach, Target};
use crate::duration::human;
use crate::host::addresses;
use crate::host::store::Store;
use crate::remote::http::{self, Limit};
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::tls::Identity;
use crate::remote::{Error, etcd};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Every API server's certificate has this name, while that of kops may lack the node's address.
const SERVICE_NAME: &str = "kubernetes.default.svc";

#[derive(Debug, PartialEq)]
pub enum Others {
    OneIsReady,
    /// Says what each one answered.
    NoneIsReady(String),
    /// No other node is known.
    NoneKnown,
}

/// The section of the API server that this node runs, if the config has one.
pub async fn local(config: &Config) -> Option<&Reach> {
    let mut sections = Vec::from_iter(config.all::<Reach>());
    sections.sort_by_key(|(name, _)| *name != "apiserver");
    for (name, reach) in sections {
        let Some(url) = written_url(reach) else { continue };
        if is_api_server(name, reach) && etcd::addresses(url).await.into_iter().any(addresses::is_local) {
            return Some(reach);
        }
    }
    None
}

/// Whether the section names one API server, on whichever host.
pub fn is_api_server(name: &str, reach: &Reach) -> bool {
    let Some(url) = written_url(reach) else { return false };
    let is_health_check = ["/readyz", "/livez", "/healthz"].contains(&url.path());
    name == "apiserver" || matches!(reach.target, Target::Kubeconfig { .. }) && is_health_check
}

/// A kubeconfig's own server does not count, since it is usually a load balancer.
fn written_url(reach: &Reach) -> Option<&Url> {
    match &reach.target {
        Target::Url { url, .. } => Some(&**url),
        Target::Kubeconfig { url, .. } => url.as_deref(),
    }
}

/// Asks the API servers that have a lease in etcd, and those beside the members of a stacked etcd.
///
/// They have the port and the CA of the `local` one. It fails only over this node's own files.
pub async fn ask_others<'a>(
    local: &Reach,
    etcds: impl Iterator<Item = (&'a str, &'a Etcd)>,
    store: &Store,
) -> Result<Others, Error> {
    let Some(url) = written_url(local) else { return Ok(Others::NoneKnown) };
    let (mut leased, mut candidates) = (BTreeSet::new(), BTreeSet::new());
    for (name, config) in etcds {
        let (with_lease, members) = find(name, config, store).await;
        leased.extend(with_lease);
        candidates.extend(members);
    }
    candidates.extend(&leased);
    let own = [addresses::own(), etcd::addresses(url).await].concat();
    candidates.retain(|address| !own.contains(address));
    if candidates.is_empty() {
        return Ok(Others::NoneKnown);
    }
    let (identity, token) = credentials(&local.target).await?;
    let port = url.port_or_known_default().unwrap_or_default();
    let questions = candidates.into_iter().map(async |address| {
        let server = SocketAddr::new(address, port);
        match timeout(TIMEOUT, ask(server, &identity, token.as_ref())).await {
            Ok(Ok(200)) => Ok(()),
            // A server takes its lease only once it is ready.
            Ok(Ok(401 | 403)) if leased.contains(&address) => Ok(()),
            Ok(Ok(status)) => Err(format!("{server} answers {status}")),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("{server} does not answer within {}", human(TIMEOUT))),
        }
    });
    let answers = join_all(questions).await;
    if answers.iter().any(Result::is_ok) {
        return Ok(Others::OneIsReady);
    }
    Ok(Others::NoneIsReady(Vec::from_iter(answers.into_iter().filter_map(Result::err)).join("; ")))
}

/// The addresses that have an API server's lease, and those of the other members.
async fn find(name: &str, config: &Etcd, store: &Store) -> (Vec<IpAddr>, Vec<IpAddr>) {
    let live = async {
        let client = config.client().await?;
        let roster = Roster::new(client.status().await?.header, client.members().await?);
        Ok::<_, Error>((client.api_servers().await?, Some(roster)))
    };
    let (leased, roster) = match timeout(TIMEOUT, live).await {
        Ok(Ok(live)) => live,
        _ => (Vec::new(), Roster::load(store, name).await),
    };
    let mut members = Vec::new();
    if let Some(roster) = roster
        && !config.is_external().await
    {
        let others = roster.members.iter().filter(|member| member.id != roster.local);
        let urls = Vec::from_iter(others.flat_map(|member| etcd::urls(&member.peer_urls)));
        members.extend(join_all(urls.iter().map(etcd::addresses)).await.concat());
        members.extend(config.peers.iter().map(|peer| peer.address));
    }
    (leased, members)
}

async fn credentials(target: &Target) -> Result<(Identity, Option<SecretString>), Error> {
    match target {
        Target::Url { url, tls } => {
            // A section that tries only the port names no CA. No token is sent without a kubeconfig.
            let insecure = tls.insecure || url.scheme() != "https";
            Ok((Identity { insecure, ..Identity::from(tls) }, None))
        }
        Target::Kubeconfig { path, .. } => {
            let kubeconfig = Kubeconfig::load(path).await?;
            let token = kubeconfig.token().await?;
            Ok((kubeconfig.identity, token))
        }
    }
}

/// The status of `/readyz`.
async fn ask(server: SocketAddr, identity: &Identity, token: Option<&SecretString>) -> Result<u16, Error> {
    let url =
        Url::parse(&format!("https://{server}/readyz")).map_err(|error| Error::Failed(error.to_string()))?;
    let get = async |server_name| {
        let tls = Identity { server_name, ..identity.clone() }.load().await?.config;
        let client = http::Client::with_tls("the API server", tls, reqwest::Client::builder().no_proxy())?;
        let mut request = client.request(Method::GET, url.clone());
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, http::secret_header("Bearer ", token)?);
        }
        Ok(client.fetch(request, Limit::SMALL).await?.status)
    };
    match get(ServerName::try_from(SERVICE_NAME).ok()).await {
        Err(Error::Tls { .. }) => get(None).await,
        outcome => outcome,
    }
}
