//! Word that something has changed. An event is only a reason to read again.

use std::io;

use nix::libc::{self, RTM_DELNEIGH, RTM_NEWNEIGH};
use rtnetlink::sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket, protocols::NETLINK_ROUTE};

use super::neighbour::{Neighbour, State};
use super::socket::messages;

/// IPv4 routes vanish with no event of their own when their link, address or nexthop object goes.
const GROUPS: [u32; 11] = [
    libc::RTNLGRP_LINK,
    libc::RTNLGRP_NEIGH,
    libc::RTNLGRP_NEXTHOP,
    libc::RTNLGRP_IPV4_IFADDR,
    libc::RTNLGRP_IPV4_ROUTE,
    libc::RTNLGRP_IPV4_RULE,
    libc::RTNLGRP_IPV4_NETCONF,
    libc::RTNLGRP_IPV6_IFADDR,
    libc::RTNLGRP_IPV6_ROUTE,
    libc::RTNLGRP_IPV6_RULE,
    libc::RTNLGRP_IPV6_NETCONF,
];

/// Enough for an event about a neighbour. Any other is cut short, since its content does not matter.
const EVENT_LIMIT: usize = 512;

/// More than the socket's buffer holds, and few enough that a storm cannot hold the thread.
const MAX_DISCARDED: usize = 4096;

pub enum Event {
    /// Routes, rules, links or addresses have changed, or events were lost.
    Tables,
    Neighbour(Neighbour),
}

pub struct Events(TokioSocket);

impl Events {
    pub fn subscribe() -> io::Result<Self> {
        let mut socket = TokioSocket::new(NETLINK_ROUTE)?;
        // Bound as a mask, a group that an old kernel lacks is no error.
        socket
            .socket_mut()
            .bind(&SocketAddr::new(0, GROUPS.iter().fold(0, |mask, group| mask | 1 << (group - 1))))?;
        Ok(Self(socket))
    }

    /// Cancel-safe.
    pub async fn next(&self) -> Event {
        loop {
            let mut datagram = Vec::with_capacity(EVENT_LIMIT);
            let read = self.0.recv(&mut datagram).await;
            let (Ok(()), Some((kind @ (RTM_NEWNEIGH | RTM_DELNEIGH), payload))) =
                (read, messages(&datagram).next())
            else {
                return Event::Tables;
            };
            match Neighbour::parse(payload) {
                Some(gone) if kind == RTM_DELNEIGH => {
                    return Event::Neighbour(Neighbour { state: State::Idle, ..gone });
                }
                Some(neighbour) => return Event::Neighbour(neighbour),
                None => {}
            }
        }
    }

    /// Drops the queued events, and says whether there were any. Read the tables after that, which then cover them.
    pub fn discard(&self) -> bool {
        let drop_one = |_: &usize| {
            let read = self.0.socket_ref().recv(&mut &mut [0_u8][..], 0);
            !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        (0..MAX_DISCARDED).take_while(drop_one).count() > 0
    }
}
