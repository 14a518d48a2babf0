//! Whether every member of the cluster is healthy, by asking each one.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use reqwest::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::wire::{Header, Member, Members};
use super::{Client, MAX_MEMBERS, Stop};
use crate::config::Tls;
use crate::remote::http::Limit;
use crate::remote::quote;

/// Of the URLs that one member advertises.
const MAX_URLS: usize = 4;

/// An address at which some member answers.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Peer {
    pub address: IpAddr,
    /// Where it is absent, the port that the member advertises.
    pub port: Option<u16>,
}

impl TryFrom<String> for Peer {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        match (text.parse::<SocketAddr>(), text.parse()) {
            (Ok(socket), _) => Ok(Self { address: socket.ip(), port: Some(socket.port()) }),
            (_, Ok(address)) => Ok(Self { address, port: None }),
            _ => anyhow::bail!("{text:?} is not an IP address, with or without a port"),
        }
    }
}

/// A cluster whose members have all just been found healthy.
pub struct Healthy {
    pub voters: usize,
    pub local_member: u64,
    others: Vec<(Member, Client)>,
}

impl Client {
    pub async fn count_voters(&self) -> anyhow::Result<usize> {
        let Members { members } = self.call("cluster/member/list", json!({})).await?;
        Ok(members.iter().filter(|member| !member.is_learner).count())
    }

    /// Asks every member. The error says which one is not healthy, and why.
    pub async fn check_all_members(&self, peers: &[Peer], tls: &Tls) -> anyhow::Result<Healthy> {
        let unhealthy = "the local etcd member is not healthy";
        // After a linearizable read, the member has applied every change of membership.
        let here = probe(self, false).await.context(unhealthy)?;
        let Members { members } = self.call("cluster/member/list", json!({})).await.context(unhealthy)?;
        if members.len() > MAX_MEMBERS || !members.iter().any(|member| member.id == here.member_id) {
            bail!("etcd lists more than {MAX_MEMBERS} members, or not the local one");
        }
        let voters = members.iter().filter(|member| !member.is_learner).count();
        let others = members.into_iter().filter(|member| member.id != here.member_id).map(async |member| {
            let name =
                if member.name.is_empty() { format!("{:x}", member.id) } else { quote(&member.name, &[]) };
            let found = find_healthy(&member, here.cluster_id, peers, tls).await;
            anyhow::Ok((
                member,
                found.with_context(|| format!("etcd member {name} is not known to be healthy"))?,
            ))
        });
        Ok(Healthy { voters, local_member: here.member_id, others: try_join_all(others).await? })
    }

    /// In seconds since 1970, by the member's own clock.
    async fn process_start(&self) -> anyhow::Result<f64> {
        let request = self.http.request(Method::GET, self.url.join("/metrics")?);
        let reply = self.http.fetch(request, Limit::mib(2)).await?;
        let text = String::from_utf8_lossy(&reply.body);
        let value = text.lines().find_map(|line| line.strip_prefix("process_start_time_seconds "));
        Ok(value.context("its /metrics does not say when it started")?.parse()?)
    }
}

impl Healthy {
    /// Whether the member that was told to stop is this host's, has left the cluster, or has restarted.
    pub async fn check_stop_is_over(&self, stop: &Stop) -> anyhow::Result<()> {
        let Some((member, client)) = self.others.iter().find(|(member, _)| member.id == stop.member) else {
            return Ok(());
        };
        let started = client.process_start().await?;
        ensure!(started > stop.since.as_duration().as_secs_f64(), "it has not restarted yet");
        // The earlier answer may have come from the old process.
        probe(client, member.is_learner).await.map(drop)
    }
}

/// Says who answered, if that member is healthy.
async fn probe(client: &Client, is_learner: bool) -> anyhow::Result<Header> {
    let status = client.status().await?;
    ensure!(status.has_leader(), "it has no leader");
    if let Some(alarm) = status.alarms().first() {
        bail!("the alarm {alarm} is raised");
    }
    // A learner serves no linearizable read.
    Ok(if is_learner { status.header } else { client.get("health").await?.header })
}

/// Only the member's own id counts: one certificate may be good for every member's name.
async fn find_healthy(member: &Member, cluster_id: u64, peers: &[Peer], tls: &Tls) -> anyhow::Result<Client> {
    let ask = async |(url, address): (Url, Option<SocketAddr>)| {
        let place = address.map_or_else(|| url.origin().ascii_serialization(), |address| address.to_string());
        let client = Client::new(url, address, tls).await?;
        let header = probe(&client, member.is_learner).await.context(place.clone())?;
        ensure!(
            (header.cluster_id, header.member_id) == (cluster_id, member.id),
            "{place} is another member"
        );
        Ok(client)
    };
    let mut attempts: FuturesUnordered<_> = endpoints_of(member, peers).into_iter().map(ask).collect();
    let mut failures = Vec::new();
    while let Some(outcome) = attempts.next().await {
        let Err(why) = outcome else { return outcome };
        failures.push(format!("{why:#}"));
    }
    ensure!(!failures.is_empty(), "it has not started");
    failures.sort();
    bail!(failures.join("; "))
}

/// Each URL to call, with the address to call it at. Nothing tells which peer has which name.
fn endpoints_of(member: &Member, peers: &[Peer]) -> Vec<(Url, Option<SocketAddr>)> {
    let urls = member.client_urls.iter().filter_map(|url| Url::parse(url).ok());
    let mut endpoints = Vec::new();
    for url in urls.filter(|url| matches!(url.scheme(), "http" | "https")).take(MAX_URLS) {
        if peers.is_empty() || url.domain().is_none() {
            endpoints.push((url, None));
            continue;
        }
        for peer in peers {
            let (mut url, port) = (url.clone(), peer.port.or(url.port_or_known_default()));
            let _ = url.set_port(port);
            endpoints.push((url, Some(SocketAddr::new(peer.address, port.unwrap_or_default()))));
        }
    }
    endpoints
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_stand_in_for_names_but_not_for_addresses() {
        let ways = |urls: &[&str], peers: &[Peer]| {
            let member = serde_json::from_value(json!({"ID": "1", "clientURLs": urls})).unwrap();
            let show = |(url, address): (Url, Option<SocketAddr>)| format!("{url} {address:?}");
            endpoints_of(&member, peers).into_iter().map(show).collect::<Vec<_>>()
        };
        let peers = [None, Some(9)].map(|port| Peer { address: [192, 0, 2, 1].into(), port });
        assert_eq!(ways(&["https://a:4001", "unix://a:1", "?"], &[]), ["https://a:4001/ None"]);
        assert_eq!(ways(&["https://192.0.2.7:4001"], &peers), ["https://192.0.2.7:4001/ None"]);
        assert_eq!(
            ways(&["https://a:4001"], &peers),
            ["https://a:4001/ Some(192.0.2.1:4001)", "https://a:9/ Some(192.0.2.1:9)"]
        );
    }
}
