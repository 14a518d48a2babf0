//! Whether every member of the cluster is healthy, by asking each one.

use std::net::SocketAddr;

use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use url::Url;

use super::Client;
use super::wire::{Header, Member, Members};
use crate::remote::{Error, quote};
use crate::watch::etcd::config::{Etcd, MOST_MEMBERS, Peer};

/// Of the URLs that one member advertises.
const MOST_URLS: usize = 4;

/// Counts the voters, if every member is healthy. Otherwise it says which one is not, and why.
pub async fn count_healthy_voters(local: &Client, config: &Etcd) -> Result<usize, String> {
    let unhealthy = |why| format!("the local etcd member is not healthy: {why}");
    // After a linearizable read, the member has applied every change of membership.
    let here = probe(local, false).await.map_err(unhealthy)?;
    let list = local.call("cluster/member/list", json!({})).await;
    let Members { members } = list.map_err(|error| unhealthy(error.to_string()))?;
    if members.len() > MOST_MEMBERS || !members.iter().any(|member| member.id == here.member_id) {
        return Err(format!("etcd lists more than {MOST_MEMBERS} members, or not the local one"));
    }
    let others = members.iter().filter(|member| member.id != here.member_id);
    try_join_all(others.map(async |member| {
        let name = if member.name.is_empty() { format!("{:x}", member.id) } else { quote(&member.name, &[]) };
        let found = find_healthy(member, here.cluster_id, config).await;
        found.map_err(|why| format!("etcd member {name} is not known to be healthy: {why}"))
    }))
    .await?;
    Ok(members.iter().filter(|member| !member.is_learner).count())
}

/// Says who answered, if that member is healthy.
async fn probe(client: &Client, is_learner: bool) -> Result<Header, String> {
    let status = client.status().await.map_err(|error| error.to_string())?;
    if !status.has_leader() {
        return Err("it has no leader".into());
    }
    if let Some(alarm) = status.alarms().first() {
        return Err(format!("the alarm {alarm} is raised"));
    }
    // A learner serves no linearizable read.
    if is_learner {
        return Ok(status.header);
    }
    client.get("health").await.map(|range| range.header).map_err(|error| error.to_string())
}

/// Only the member's own id counts: one certificate may be good for every member's name.
async fn find_healthy(member: &Member, cluster_id: u64, config: &Etcd) -> Result<(), String> {
    let try_way = async |(url, address): (Url, Option<SocketAddr>)| {
        let place = address.map_or_else(|| url.origin().ascii_serialization(), |address| address.to_string());
        let client =
            Client::new(url, address, &config.tls).await.map_err(|error: Error| error.to_string())?;
        match probe(&client, member.is_learner).await {
            Ok(header) if (header.cluster_id, header.member_id) == (cluster_id, member.id) => Ok(()),
            Ok(_) => Err(format!("{place} is another member")),
            Err(why) if address.is_some() => Err(format!("{place} ({why})")),
            Err(why) => Err(why),
        }
    };
    let mut attempts: FuturesUnordered<_> = ways_to(member, &config.peers).into_iter().map(try_way).collect();
    let mut failures = Vec::new();
    while let Some(outcome) = attempts.next().await {
        let Err(why) = outcome else { return Ok(()) };
        failures.push(why);
    }
    failures.sort();
    Err(if failures.is_empty() { "it has not started".into() } else { failures.join("; ") })
}

/// Each URL to call, with the address to call it at. Nothing tells which peer has which name.
fn ways_to(member: &Member, peers: &[Peer]) -> Vec<(Url, Option<SocketAddr>)> {
    let urls = member.client_urls.iter().filter_map(|url| Url::parse(url).ok());
    let mut ways = Vec::new();
    for url in urls.filter(|url| matches!(url.scheme(), "http" | "https")).take(MOST_URLS) {
        if peers.is_empty() || url.domain().is_none() {
            ways.push((url, None));
            continue;
        }
        for peer in peers {
            let (mut url, port) = (url.clone(), peer.port.or(url.port_or_known_default()));
            let _ = url.set_port(port);
            ways.push((url, Some(SocketAddr::new(peer.address, port.unwrap_or_default()))));
        }
    }
    ways
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_stand_in_for_names_but_not_for_addresses() {
        let ways = |urls: &[&str], peers: &[Peer]| {
            let member = serde_json::from_value(json!({"ID": "1", "clientURLs": urls})).unwrap();
            let show = |(url, address): (Url, Option<SocketAddr>)| format!("{url} {address:?}");
            ways_to(&member, peers).into_iter().map(show).collect::<Vec<_>>()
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
