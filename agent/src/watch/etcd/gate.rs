//! etcd's part in `hostkeel maintenance`: whether it can do without this node, and the turn.

use std::time::Duration;

use anyhow::{Context, bail};
use rustls::ClientConfig;

use super::config::Etcd;
use super::roster::Roster;
use super::voters::Voters;
use super::{look, member};
use crate::host::store::Store;
use crate::remote::etcd::{Client, Holder, Turn};
use crate::remote::tls;

/// With fewer, there is no quorum while one is down.
pub const MIN_VOTERS: usize = 3;

/// A cluster that serves, as it was just now.
pub struct Gate<'a> {
    pub name: &'a str,
    config: &'a Etcd,
    tls: ClientConfig,
    /// The member at `url`, or another while that one does not serve.
    client: Client,
    holder: Holder,
    voters: Voters,
    /// The turn that this node already had.
    earlier: Option<Turn>,
}

impl<'a> Gate<'a> {
    pub async fn open(name: &'a str, config: &'a Etcd, store: &Store) -> anyhow::Result<Self> {
        let tls = tls::client_config(&config.tls).await?;
        let local = async {
            let (client, status) = member::connect(config, &tls).await?;
            let data = member::read(&client, &status).await?;
            let roster = Roster::new(data.header, client.members().await?);
            let connected = client.metrics().await.ok().map(|metrics| metrics.active_peers);
            let (voters, _) = roster.ask(config, &tls, connected.as_ref()).await;
            anyhow::Ok((client, roster.local, voters))
        };
        let (client, id, voters) = match local.await {
            Ok(local) => local,
            // A node whose member is down may well need a reboot.
            Err(failure) => through_another(name, config, &tls, store).await.ok_or(failure)?,
        };
        let holder = look::holder(id, config.is_external().await);
        let earlier = client.turn().await?.filter(|turn| turn.holder.is(&holder));
        Ok(Self { name, config, tls, client, holder, voters, earlier })
    }

    /// The number of voters, if they are so few that there is never a quorum without this node.
    pub fn too_few_voters(&self) -> Option<usize> {
        Some(self.voters.listed()).filter(|&voters| self.has_vote() && voters < MIN_VOTERS)
    }

    fn has_vote(&self) -> bool {
        self.holder.member.is_some() && self.voters.local.is_some()
    }

    /// Saves etcd a write, and names the holder. Only taking the turn decides.
    pub async fn check_turn_is_free(&self) -> anyhow::Result<()> {
        match self.client.lock_holder().await? {
            Some(holder) if self.earlier.is_none() => bail!("the turn is held by {holder}"),
            _ => Ok(()),
        }
    }

    /// Passes where the voters are too few: the caller decides about that.
    pub async fn check_quorum_remains(&self) -> anyhow::Result<()> {
        if !self.has_vote() || self.too_few_voters().is_some() {
            return Ok(());
        }
        if self.voters.others_up() < self.voters.quorum() {
            let missing = self.voters.others.iter().filter(|voter| !voter.is_up());
            let missing = missing.map(|voter| format!("{} is not up ({})", voter.name, voter.evidence()));
            bail!("it would lose its quorum without this node: {}", Vec::from_iter(missing).join("; "));
        }
        // A member that an agent has told to stop can look healthy for longer than the lock lasts.
        let stop = self.client.last_stop().await?.filter(|stop| Some(stop.member) != self.holder.member);
        let Some(stop) = stop else { return Ok(()) };
        self.client.check_all_members(&self.config.peers, &self.tls).await?.check_stop_is_over(&stop).await
    }

    pub fn has_turn(&self) -> bool {
        self.earlier.is_some()
    }

    /// Takes the turn, or gives the one that this node has a new term.
    pub async fn take_turn(&self, term: Duration) -> anyhow::Result<Turn> {
        let turn = self.client.take_turn(&self.holder, term, self.earlier.as_ref()).await?;
        turn.context("another node has just taken the turn")
    }

    pub async fn give_back(&self, turn: &Turn) -> anyhow::Result<()> {
        Ok(self.client.unlock(turn.lease).await?)
    }

    /// Gives back the turn that this node had as the gate was opened, and says whether there was one.
    pub async fn end_turn(&self) -> anyhow::Result<bool> {
        let Some(turn) = &self.earlier else { return Ok(false) };
        self.give_back(turn).await.map(|()| true)
    }
}

async fn through_another(
    name: &str,
    config: &Etcd,
    tls: &ClientConfig,
    store: &Store,
) -> Option<(Client, u64, Voters)> {
    let mut roster = Roster::load(store, name).await?;
    let client = roster.ask(config, tls, None).await.1?.client(tls).ok()?;
    // After a linearizable read, the list is the present one.
    client.get("health").await.ok()?;
    roster.members = client.members().await.ok()?;
    Some((client, roster.local, roster.ask(config, tls, None).await.0))
}
