//! What ARP and neighbour discovery know of a gateway.

use std::io;
use std::time::Duration;

use nix::libc::{self, NDA_CACHEINFO, NDA_DST, RTM_GETNEIGH, RTM_NEWNEIGH};
use rtnetlink::packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL, parse_ip, parse_u32};
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::neighbour::{NeighbourFlags, NeighbourHeader, NeighbourState};

use super::socket::{Socket, about, attributes, encode, family};
use super::{Hop, Link};

const HEADER_LENGTH: usize = 12;
const NDA_FLAGS_EXT: u16 = 15;

/// The unit of an entry's ages.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Set by a program, or on a link that resolves nothing.
    Fixed,
    Answered,
    /// Not asked of late.
    Idle,
    /// It has answered before, and the kernel is about to find out whether it still does.
    Verifying,
    /// Being asked, with no earlier answer to go by.
    Resolving,
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub hop: Hop,
    pub state: State,
    /// Since the state was last set.
    pub age: Duration,
    /// Whether a program looks after the entry.
    pub is_managed: bool,
}

impl Neighbour {
    pub(super) fn parse(payload: &[u8]) -> Option<Self> {
        let header = NeighbourHeader::parse(payload).ok()?;
        if !matches!(header.family, AddressFamily::Inet | AddressFamily::Inet6) {
            return None;
        }
        let (mut gateway, mut ticks) = (None, None);
        let mut is_managed = header.flags.contains(NeighbourFlags::ExtLearned);
        attributes(payload, HEADER_LENGTH, |kind, value| match kind {
            NDA_DST => gateway = parse_ip(value).ok(),
            NDA_CACHEINFO => ticks = value.get(8..12).and_then(|updated| parse_u32(updated).ok()),
            NDA_FLAGS_EXT => is_managed |= value.iter().any(|&flags| flags != 0),
            _ => {}
        });
        let state = match header.state {
            NeighbourState::Reachable => State::Answered,
            NeighbourState::Stale | NeighbourState::None => State::Idle,
            NeighbourState::Delay | NeighbourState::Probe => State::Verifying,
            NeighbourState::Incomplete => State::Resolving,
            NeighbourState::Failed => State::Failed,
            _ => State::Fixed,
        };
        let hop = Hop { gateway, link: Link(header.ifindex) };
        Some(Self { hop, state, age: TICK * ticks.unwrap_or_default(), is_managed })
    }
}

pub fn dump(mut each: impl FnMut(Neighbour)) -> io::Result<()> {
    Socket::open()?.request(RTM_GETNEIGH, NLM_F_DUMP, &encode(&NeighbourHeader::default()), |payload| {
        Neighbour::parse(payload).map(&mut each);
    })
}

/// Makes the kernel resolve a gateway, as a packet for it would. `known` is its entry, just read.
pub fn resolve(hop: Hop, known: Option<&Neighbour>) -> io::Result<()> {
    // This request would make a permanent or managed entry an ordinary one, and so break an overlay.
    let flags = match known {
        None => NLM_F_CREATE | NLM_F_EXCL,
        Some(Neighbour { state: State::Idle | State::Failed, is_managed: false, .. }) => 0,
        Some(_) => return Ok(()),
    };
    let Some(gateway) = hop.gateway else {
        return Ok(());
    };
    let header = NeighbourHeader {
        family: family(gateway),
        ifindex: hop.link.0,
        flags: NeighbourFlags::Use,
        ..Default::default()
    };
    match Socket::open()?.request(RTM_NEWNEIGH, NLM_F_ACK | flags, &about(&header, NDA_DST, gateway), |_| ())
    {
        // The entry or its link has come or gone meanwhile.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EEXIST | libc::ENOENT | libc::ENODEV)) => {
            Ok(())
        }
        result => result,
    }
}

/// How many entries the tables hold before the host can no longer reach a new neighbour.
pub fn capacity() -> usize {
    let limit = |family| {
        let text = std::fs::read_to_string(format!("/proc/sys/net/{family}/neigh/default/gc_thresh3"));
        text.ok()?.trim().parse().ok()
    };
    // Only the first network namespace shows the setting.
    ["ipv4", "ipv6"].into_iter().filter_map(limit).min().unwrap_or(1024)
}
