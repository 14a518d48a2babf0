//! Which voters are up, by their own answers or else by the local member's connections.

use std::collections::BTreeSet;

use crate::health::{Fault, Reason, Urgency};
use crate::remote::etcd::{NoAnswer, NoAnswerKind, Peer};

pub struct Voters {
    /// The name of the local member, unless it is a learner.
    pub local: Option<String>,
    pub others: Vec<Voter>,
    /// Those that etcd lists, or those in `peers` if they are more.
    pub expected: usize,
}

pub struct Voter {
    pub id: u64,
    pub name: String,
    /// By its own answer.
    pub has_leader: Result<bool, NoAnswer>,
    /// Whether the local member has a connection to it. Absent if the local member does not tell.
    pub is_connected: Option<bool>,
    /// It has answered at another address than its name leads to.
    pub wrong_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Up,
    /// It cannot be asked, and the local member has a connection to it.
    Connected,
    /// It runs, and its name leads elsewhere.
    WrongName,
    /// It runs, but has no leader or no connection to the local member.
    CutOff,
    Down,
    Unknown,
}

impl Voter {
    pub fn presence(&self) -> Presence {
        use NoAnswerKind::{CannotAsk, OtherMember, Refused};
        match (&self.has_leader, self.is_connected) {
            (Ok(true), Some(true) | None) => Presence::Up,
            (Ok(_), _) => Presence::CutOff,
            // A process that has ended leaves no connection open. One that is frozen does, and is silent.
            (Err(NoAnswer { kind: OtherMember | Refused, is_by_name: true, .. }), Some(true)) => {
                Presence::WrongName
            }
            (Err(NoAnswer { kind: CannotAsk | OtherMember, .. }), Some(true)) => Presence::Connected,
            (Err(NoAnswer { kind: CannotAsk | OtherMember, .. }), None) => Presence::Unknown,
            (Err(_), _) => Presence::Down,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.presence(), Presence::Up | Presence::Connected | Presence::WrongName)
    }

    /// What its answer, or the lack of one, has shown.
    pub fn evidence(&self) -> String {
        match (&self.wrong_name, &self.has_leader) {
            (Some(wrong_name), _) => wrong_name.clone(),
            (None, Ok(true)) => "it answers, but this member has no connection to it".into(),
            (None, Ok(false)) => "it answers, but has no leader".into(),
            (None, Err(failure)) => failure.why.clone(),
        }
    }
}

impl Voters {
    pub fn new(local: Option<String>, others: Vec<Voter>, peers: &[Peer]) -> Self {
        // A member may be listed once for each address family.
        let of_family = |is_ipv4| {
            let peers = peers.iter().filter(|peer| peer.address.is_ipv4() == is_ipv4);
            BTreeSet::from_iter(peers.map(|peer| (peer.address, peer.port))).len()
        };
        let expected = (local.iter().len() + others.len()).max(of_family(true)).max(of_family(false));
        Self { local, others, expected }
    }

    pub fn listed(&self) -> usize {
        self.local.iter().len() + self.others.len()
    }

    pub fn quorum(&self) -> usize {
        self.listed() / 2 + 1
    }

    pub fn others_up(&self) -> usize {
        self.others.iter().filter(|voter| voter.is_up()).count()
    }

    /// For a local member that answers.
    pub fn up(&self) -> usize {
        self.local.iter().len() + self.others_up()
    }

    pub fn count(&self) -> String {
        format!("{} of {} voter{}", self.up(), self.expected, if self.expected == 1 { "" } else { "s" })
    }

    /// Says which members were not asked, if any.
    pub fn caveat(&self) -> Option<String> {
        let unasked =
            Vec::from_iter(self.others.iter().filter(|voter| voter.presence() == Presence::Connected));
        let why = unasked.first().map(|first| format!("{}: {}", first.name, first.evidence()))?;
        let names = names(unasked.iter().map(|voter| &voter.name));
        Some(format!("{names} could not be asked ({why}), so etcd's own connections count"))
    }

    /// For a member that does not answer: whether the others have no quorum either.
    pub fn others_lack_quorum(&self) -> bool {
        let unknown = self.others.iter().filter(|voter| voter.presence() == Presence::Unknown);
        !self.any_other_has_leader() && unknown.count() < self.quorum()
    }

    pub fn any_other_has_leader(&self) -> bool {
        self.others.iter().any(|voter| matches!(voter.has_leader, Ok(true)))
    }

    /// `local_failure` says why the local member does not answer, if it does not.
    pub fn lost_quorum(&self, local_failure: Option<String>) -> Fault {
        let is_down = |voter: &&Voter| voter.presence() == Presence::Down;
        let runs = |voter: &&Voter| !matches!(voter.presence(), Presence::Down | Presence::Unknown);
        let mut down = Vec::from_iter(self.others.iter().filter(is_down).map(|voter| &voter.name));
        let mut running = Vec::from_iter(self.others.iter().filter(runs).map(|voter| &voter.name));
        if local_failure.is_some() { &mut down } else { &mut running }.extend(&self.local);
        let describe = |mut members: Vec<&String>, one, many| {
            members.sort();
            let words = if members.len() == 1 { one } else { many };
            (!members.is_empty()).then(|| format!("{} {words}", names(members.into_iter())))
        };
        let parts = [
            describe(down, "is down or cut off", "are down or cut off"),
            describe(running, "has no leader", "have no leader"),
            local_failure,
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten()).join("; ");
        let message =
            format!("etcd has lost its quorum of {} of {} voters: {parts}", self.quorum(), self.listed());
        let hint = "Bring the members back, and check the network between them; restart none that runs";
        Fault::new(Reason::Unhealthy, message, hint)
            .with_key("quorum")
            .with_urgency(Urgency::Outage)
            .cluster_wide()
    }

    /// For a cluster that works.
    pub fn member_down(&self, voter: &Voter) -> Option<Fault> {
        let (name, count, evidence) = (&voter.name, self.count(), voter.evidence());
        let correct = "correct that name in DNS or /etc/hosts";
        let (message, hint) = match (voter.presence(), &voter.has_leader) {
            (Presence::Up | Presence::Connected | Presence::Unknown, _) => return None,
            (presence, _) if presence == Presence::WrongName || voter.wrong_name.is_some() => (
                format!("{name} runs, but {evidence}: {count}; do not restart this node"),
                format!("Leave the member as it is, and {correct}"),
            ),
            (presence, answer) => (
                format!("{name} is down or cut off: {count}; do not restart this node ({evidence})"),
                match answer {
                    _ if presence == Presence::CutOff => {
                        "Check the network and TLS between the members' peer ports".into()
                    }
                    Err(NoAnswer { is_by_name: true, .. }) => {
                        format!("If the member runs at another address, {correct}; otherwise bring it back")
                    }
                    _ if voter.is_connected == Some(true) => {
                        "Bring that member back; if it runs at another address, correct `peers`".into()
                    }
                    _ => "Bring that member back, or remove it from etcd".into(),
                },
            ),
        };
        Some(Fault::new(Reason::MemberDown, message, hint).with_key(name).cluster_wide())
    }

    /// Too few members, though none need be down. A member that is down says itself that none can be spared.
    pub fn too_few(&self) -> Option<Fault> {
        let listed = self.listed();
        let fault = if listed < self.expected {
            let (expected, count) = (self.expected, self.count());
            let cause = format!("`peers` has {expected} members, and etcd has {listed} that vote");
            let message = format!("{cause}: {count}; do not restart this node");
            Fault::new(Reason::MemberDown, message, "Add the missing members to etcd, or correct `peers`")
        } else if listed == 2 && self.local.is_some() {
            let message = format!("etcd would lose its quorum without this member: {}", self.count());
            Fault::new(Reason::NoSpareMember, message, "Add a third member before you restart this node")
        } else {
            return None;
        };
        Some(fault.cluster_wide())
    }
}

/// As in "a, b and c".
fn names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = Vec::from_iter(names.map(String::as_str));
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
