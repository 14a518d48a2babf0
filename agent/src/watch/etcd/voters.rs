//! How many voters are up, going by the local member's connections. No other member is called.

use std::collections::BTreeSet;

use super::heartbeats::Silent;
use crate::health::{Reason, Verdict};
use crate::remote::etcd::Member;
use crate::remote::etcd::Peer;

pub struct Voters {
    pub up: usize,
    /// Those that etcd lists, or those in `peers` if they are more.
    pub expected: usize,
    listed: usize,
    down: Vec<String>,
}

impl Voters {
    pub fn count(
        members: &[Member],
        local: u64,
        connected: &BTreeSet<u64>,
        silent: &Silent,
        peers: &[Peer],
    ) -> Self {
        let voters: Vec<_> = members.iter().filter(|member| !member.is_learner).collect();
        let is_down = |member: &&&Member| member.id != local && !connected.contains(&member.id);
        let mut down: Vec<_> = voters.iter().filter(is_down).map(|member| member.label()).collect();
        let suspects = voters.iter().filter(|member| silent.suspects.contains(&member.id));
        let suspects: Vec<_> = suspects.map(|member| member.label()).collect();
        // The silent one may be a learner.
        match silent.count.saturating_sub(silent.suspects.len() - suspects.len()) {
            count if count == suspects.len() => down.extend(suspects),
            count => down.extend(vec![format!("one of {}", suspects.join(", ")); count]),
        }
        // A member may be listed once for each address family.
        let of_family = |is_ipv4| {
            let peers = peers.iter().filter(|peer| peer.address.is_ipv4() == is_ipv4);
            BTreeSet::from_iter(peers.map(|peer| (peer.address, peer.port))).len()
        };
        let expected = voters.len().max(of_family(true)).max(of_family(false));
        Self { up: voters.len() - down.len(), expected, listed: voters.len(), down }
    }

    pub fn summary(&self) -> String {
        format!("{} of {} voter{}", self.up, self.expected, if self.expected == 1 { "" } else { "s" })
    }

    pub fn fault(&self) -> Option<Verdict> {
        let (cause, hint) = match &self.down[..] {
            [] if self.listed == self.expected => return None,
            [] => (
                format!("`peers` has {} members, and etcd has {} that vote", self.expected, self.listed),
                "Add the missing members to etcd, or correct `peers`",
            ),
            [one] => (format!("{one} is down or cut off"), "Bring that member back, or remove it from etcd"),
            many => (format!("{} are down or cut off", many.join(" and ")), "Bring those members back"),
        };
        Some(Verdict::new(
            Reason::MemberDown,
            format!("{cause}: {}; do not restart this node", self.summary()),
            hint,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_voter_is_down_unless_it_is_connected_and_peers_may_expect_more() {
        let member =
            |id: u64| Member { id, name: format!("cp{id}"), client_urls: Vec::new(), is_learner: id == 9 };
        let cases: [(&[u64], &[u64], &[&str], _); 5] = [
            (&[1, 2, 3], &[2, 3], &[], None),
            (
                &[1, 2, 3],
                &[2, 7],
                &[],
                Some("cp3 is down or cut off: 2 of 3 voters; do not restart this node"),
            ),
            (&[1, 9], &[], &[], None),
            (&[1], &[], &["192.0.2.1", "192.0.2.1", "2001:db8::1"], None),
            (
                &[1],
                &[],
                &["192.0.2.1", "192.0.2.2", "192.0.2.3"],
                Some("1 of 3 voters; do not restart this node"),
            ),
        ];
        for (ids, connected, peers, expected) in cases {
            let members: Vec<_> = ids.iter().copied().map(member).collect();
            let peers: Vec<_> = peers.iter().map(|peer| peer.to_string().try_into().unwrap()).collect();
            let fault =
                Voters::count(&members, 1, &connected.iter().copied().collect(), &Silent::default(), &peers)
                    .fault();
            assert_eq!(fault.is_some(), expected.is_some(), "{fault:?}");
            assert!(fault.zip(expected).is_none_or(|(fault, words)| fault.message.ends_with(words)));
        }
    }
}
