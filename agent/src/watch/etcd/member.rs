//! Asks the member at `url` about itself.

use std::time::Duration;

use rustls::ClientConfig;
use tokio::time::timeout;

use super::cluster::{Cluster, KUBE_SYSTEM};
use super::config::Etcd;
use crate::duration::human;
use crate::remote::etcd::{Client, Header, Status, serves_grpc};
use crate::remote::{Error, tls};

/// Two looks at a frozen member must leave time for its page within a minute.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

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

impl Data {
    pub async fn read(config: &Etcd) -> anyhow::Result<Self> {
        let (client, status) = connect(config, &tls::client_config(&config.tls).await?).await?;
        Ok(read(&client, &status).await?)
    }
}

pub async fn connect(config: &Etcd, tls: &ClientConfig) -> Result<(Client, Status), NoStatus> {
    let client = Client::with_tls(config.url.clone(), None, tls.clone()).map_err(NoStatus::Failed)?;
    let origin = config.url.origin().ascii_serialization();
    match timeout(STATUS_TIMEOUT, client.status()).await {
        Ok(Ok(status)) => Ok((client, status)),
        Ok(Err(error)) if error.status().is_none() && serves_grpc(&config.url, tls).await => {
            // The first request may only have been lost.
            let again = timeout(STATUS_TIMEOUT, client.status()).await.ok().and_then(Result::ok);
            Ok((client, again.ok_or(NoStatus::OnlyGrpc(origin))?))
        }
        Ok(Err(error)) => Err(NoStatus::Failed(error)),
        Err(_) => {
            let message = format!("etcd at {origin} did not answer within {}", human(STATUS_TIMEOUT));
            Err(NoStatus::Failed(Error::Failed(message)))
        }
    }
}

pub async fn read(client: &Client, status: &Status) -> Result<Data, NotServing> {
    if !status.has_leader() {
        return Err(NotServing::NoLeader);
    }
    let reply = client.get(KUBE_SYSTEM).await.map_err(NotServing::NoRead)?;
    Ok(Data { header: reply.header, cluster: Cluster::read(&reply).map_err(NotServing::NoRead)? })
}
