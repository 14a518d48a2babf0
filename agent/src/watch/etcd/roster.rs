//! The members as they were last listed, so that the others can be asked while the local one is down.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};

use super::config::Etcd;
use super::voters::{Voter, Voters};
use crate::host::store::Store;
use crate::host::{addresses, unblock};
use crate::remote::etcd::{Answer, Asker, Header, MAX_MEMBERS, Member, NoAnswer, NoAnswerKind, Peer, urls};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    cluster_id: u64,
    pub local: u64,
    pub members: Vec<Member>,
    /// The others no longer list the local member. It is stored, since they may be out of reach later.
    pub is_removed: bool,
}

pub fn file_name(name: &str) -> String {
    format!("members-etcd-{name}")
}

impl Roster {
    pub fn new(header: Header, members: Vec<Member>) -> Self {
        Self { cluster_id: header.cluster_id, local: header.member_id, members, is_removed: false }
    }

    pub async fn load(store: &Store, name: &str) -> Option<Self> {
        store.load(&file_name(name)).await.ok()?
    }

    /// Asks every other voter. Also gives an answer from one that has a leader, if there is one.
    ///
    /// `connected` has the members to which the local one has a connection, if that is known.
    pub async fn ask(
        &self,
        config: &Etcd,
        tls: &ClientConfig,
        connected: Option<&BTreeSet<u64>>,
    ) -> (Voters, Option<Answer>) {
        let asker = Asker { cluster_id: self.cluster_id, peers: &config.peers, tls };
        let voters = || self.members.iter().filter(|member| !member.is_learner);
        let questions = voters().filter(|member| member.id != self.local).map(async |member| {
            let mut answer = asker.ask(member).await;
            let is_connected = connected.map(|connected| connected.contains(&member.id));
            if is_connected == Some(true)
                && config.peers.is_empty()
                && answer.as_ref().is_err_and(|failure| failure.kind == NoAnswerKind::CannotAsk)
                && let Some(silence) = find_frozen(asker, member).await
            {
                answer = Err(silence);
            }
            let wrong_name = match &answer {
                Ok(answer) if is_connected == Some(false) => answer.wrong_name(member).await,
                _ => None,
            };
            let has_leader = answer.as_ref().map(|answer| answer.status.has_leader()).map_err(Clone::clone);
            let voter = Voter { id: member.id, name: member.label(), has_leader, is_connected, wrong_name };
            (voter, answer.ok().filter(|answer| answer.status.has_leader()))
        });
        let (mut others, answers): (Vec<_>, Vec<_>) = join_all(questions).await.into_iter().unzip();
        others.sort_by(|one, other| one.name.cmp(&other.name));
        let local = voters().find(|member| member.id == self.local).map(Member::label);
        (Voters::new(local, others, &config.peers), answers.into_iter().flatten().next())
    }

    /// `listed` is from another member. One that was added again has a new id at the old address, and must run.
    pub fn is_left_out_of(&self, listed: &[Member]) -> bool {
        let own = self.members.iter().filter(|member| member.id == self.local);
        let own_urls = Vec::from_iter(own.flat_map(|member| &member.peer_urls));
        let is_own = |member: &Member| {
            member.id == self.local || member.peer_urls.iter().any(|url| own_urls.contains(&url))
        };
        !listed.is_empty() && !listed.iter().any(is_own)
    }
}

/// From 3.5 on, etcd keeps its connection to a member that is frozen or has lost its power. So a member whose name does
/// not resolve is asked at the addresses of those connections.
async fn find_frozen(asker: Asker<'_>, member: &Member) -> Option<NoAnswer> {
    urls(&member.client_urls).find(|url| url.domain().is_some())?;
    let ports = Vec::from_iter(urls(&member.peer_urls).filter_map(|url| url.port_or_known_default()));
    let addresses = unblock(move || addresses::connected_on(&ports)).await.into_iter().take(MAX_MEMBERS);
    let peers = Vec::from_iter(addresses.map(|address| Peer { address, port: None }));
    let failure = Asker { peers: &peers, ..asker }.ask(member).await.err()?;
    (failure.kind == NoAnswerKind::Silent).then_some(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_removed_only_if_neither_its_id_nor_its_address_is_listed() {
        let member =
            |id, host| Member { id, peer_urls: vec![format!("https://{host}:2380")], ..Member::default() };
        let roster =
            Roster::new(Header { member_id: 1, ..Header::default() }, vec![member(1, "a"), member(2, "b")]);
        for (listed, expected) in [
            (vec![member(1, "moved"), member(2, "b")], false),
            (vec![member(7, "a"), member(2, "b")], false),
            (vec![member(7, "c"), member(2, "b")], true),
            (vec![], false),
        ] {
            assert_eq!(roster.is_left_out_of(&listed), expected);
        }
    }
}
