//! Whether every member of the cluster is healthy. In doubt, it is not.

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use rustls::ClientConfig;

use super::{Asker, Client, Header, Member, Peer, Stop};
use crate::remote::quote;

/// A cluster whose members have all just been found healthy.
pub struct Healthy {
    pub voters: usize,
    pub local_member: u64,
    others: Vec<(Member, Client)>,
}

impl Client {
    pub async fn count_voters(&self) -> anyhow::Result<usize> {
        Ok(self.members().await?.iter().filter(|member| !member.is_learner).count())
    }

    /// Asks every member. The error says which one is not healthy, and why.
    pub async fn check_all_members(&self, peers: &[Peer], tls: &ClientConfig) -> anyhow::Result<Healthy> {
        let unhealthy = "the local etcd member is not healthy";
        // After a linearizable read, the member has applied every change of membership.
        let here = probe(self, false).await.context(unhealthy)?;
        let members = self.members().await.context(unhealthy)?;
        ensure!(
            members.iter().any(|member| member.id == here.member_id),
            "etcd does not list the local member"
        );
        let voters = members.iter().filter(|member| !member.is_learner).count();
        let asker = Asker { cluster_id: here.cluster_id, peers, tls };
        let others = members.into_iter().filter(|member| member.id != here.member_id).map(async |member| {
            let find = async {
                let client = asker.ask(&member).await?.client(tls)?;
                probe(&client, member.is_learner).await.map(|_| client)
            };
            let found = find.await;
            let client = found
                .with_context(|| format!("etcd member {} is not known to be healthy", member.label()))?;
            anyhow::Ok((member, client))
        });
        Ok(Healthy { voters, local_member: here.member_id, others: try_join_all(others).await? })
    }
}

impl Healthy {
    /// Whether the member that was told to stop is this host's, has left the cluster, or has restarted.
    pub async fn check_stop_is_over(&self, stop: &Stop) -> anyhow::Result<()> {
        let Some((member, client)) = self.others.iter().find(|(member, _)| member.id == stop.member) else {
            return Ok(());
        };
        let check = async {
            let started =
                client.metrics().await?.started.context("its /metrics does not say when it started")?;
            ensure!(started > stop.since.as_duration().as_secs_f64(), "it has not restarted yet");
            // The earlier answer may have come from the old process.
            probe(client, member.is_learner).await.map(drop)
        };
        check.await.map_err(|why| {
            let host = quote(&stop.host, &[]);
            anyhow::anyhow!("the etcd member on {host} was told to stop at {:.0}, and {why:#}", stop.since)
        })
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
