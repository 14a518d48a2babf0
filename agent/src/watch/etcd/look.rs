//! Asks the local member about itself.

use super::cluster::{Cluster, KUBE_SYSTEM};
use super::config::Etcd;
use crate::remote::Error;
use crate::remote::etcd::{Client, Header, Member, Metrics, Status, serves_only_grpc};
use crate::remote::tls::Loaded;

/// A member that has given its status.
pub struct Look {
    pub client: Client,
    pub status: Status,
    pub data: Result<Data, NotServing>,
    pub members: Result<Vec<Member>, Error>,
    pub metrics: Result<Metrics, Error>,
}

/// From a linearizable read, so the revision is the whole cluster's.
pub struct Data {
    pub header: Header,
    pub cluster: Cluster,
}

#[derive(Debug, thiserror::Error)]
pub enum NoStatus {
    #[error("{0} serves only gRPC, as it does when etcd has --listen-client-http-urls")]
    OnlyGrpc(String),
    #[error(transparent)]
    Failed(Error),
}

#[derive(Debug, thiserror::Error)]
pub enum NotServing {
    #[error("the member has no leader, so it is cut off or the cluster has no quorum")]
    NoLeader,
    #[error("the member serves no read: {0}")]
    NoRead(Error),
}

impl Look {
    pub async fn take(config: &Etcd, tls: &Loaded) -> Result<Self, NoStatus> {
        let (client, status) = connect(config, tls).await?;
        let data = read(&client, &status).await;
        Ok(Self { data, members: client.members().await, metrics: client.metrics().await, status, client })
    }
}

impl Data {
    pub async fn read(config: &Etcd) -> anyhow::Result<Self> {
        let tls = crate::remote::tls::Identity::from(&config.tls).load().await?;
        let (client, status) = connect(config, &tls).await?;
        Ok(read(&client, &status).await?)
    }
}

async fn connect(config: &Etcd, tls: &Loaded) -> Result<(Client, Status), NoStatus> {
    let client = Client::with_tls(config.url.clone(), None, tls.config.clone()).map_err(NoStatus::Failed)?;
    match client.status().await {
        Ok(status) => Ok((client, status)),
        Err(error) if error.status().is_none() && serves_only_grpc(&config.url, &tls.config).await => {
            Err(NoStatus::OnlyGrpc(config.url.origin().ascii_serialization()))
        }
        Err(error) => Err(NoStatus::Failed(error)),
    }
}

async fn read(client: &Client, status: &Status) -> Result<Data, NotServing> {
    if !status.has_leader() {
        return Err(NotServing::NoLeader);
    }
    let reply = client.get(KUBE_SYSTEM).await.map_err(NotServing::NoRead)?;
    Ok(Data { header: reply.header, cluster: Cluster::read(&reply).map_err(NotServing::NoRead)? })
}
