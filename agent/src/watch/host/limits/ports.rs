//! The local TCP ports from which the kernel picks one for each outgoing connection.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use anyhow::Context;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, socket};

use super::Usage;
use crate::host::addresses::tcp_sockets;
use crate::watch::host::proc::{LargestUser, Proc, number_after};

/// Bounds the memory for finding the largest user. The kernel lists sockets in no order, so these are a fair sample.
const MAX_SOCKETS: usize = 1 << 16;

pub fn usage(proc: &Proc) -> anyhow::Result<Usage> {
    let [first, last] = proc.numbers("sys/net/ipv4/ip_local_port_range")?;
    let limit = last.saturating_sub(first) + 1;
    let of =
        |used| Usage::new("local ports", used, limit, "the range in the sysctl net.ipv4.ip_local_port_range");
    let sockstat = proc.text("net/sockstat")?;
    let count = |key| number_after(&sockstat, key).context("cannot parse /proc/net/sockstat");
    // No more ports than sockets are in use. Listing the sockets costs far more than counting them.
    let at_most = of(count("alloc")? + count("tw")?);
    if !at_most.is_near() {
        return Ok(at_most);
    }
    let in_range = || {
        tcp_sockets(&proc.path("net")).filter(|(local, _)| (first..=last).contains(&u64::from(local.port())))
    };
    let mut ports = BTreeSet::new();
    ports.extend(in_range().map(|(local, _)| local.port()));
    let used = if is_every_port_bound() { limit } else { ports.len() as u64 };
    let user = |(_, remote): (SocketAddr, SocketAddr)| match remote.port() {
        0 => ("listening sockets".to_owned(), 1),
        _ => (format!("connections to {remote}"), 1),
    };
    let largest = || LargestUser::among(in_range().take(MAX_SOCKETS).map(user));
    Ok(of(used).with_largest(|| largest().filter(|_| ports.len() as u64 >= used / 2)))
}

/// A socket that is bound, and neither listens nor is connected, is in no list.
fn is_every_port_bound() -> bool {
    let socket = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None);
    socket.and_then(|socket| bind(socket.as_raw_fd(), &SockaddrIn::new(0, 0, 0, 0, 0)))
        == Err(Errno::EADDRINUSE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::host::proc::Tree;

    fn usage_with(local_ports: impl Iterator<Item = u16>) -> Usage {
        let line = |port| format!("  0: 0100007F:{port:04X} 0100007F:094B 01\n");
        let tree = Tree::new(&[
            ("sys/net/ipv4/ip_local_port_range", "40000\t40009\n"),
            ("net/sockstat", "TCP: inuse 5 orphan 0 tw 4 alloc 5 mem 51\n"),
            (
                "net/tcp",
                &format!("  sl  local_address rem_address st\n{}", String::from_iter(local_ports.map(line))),
            ),
            (
                "net/tcp6",
                "  0: 0000000000000000FFFF00000100007F:9C49 0000000000000000FFFF00000100007F:094B 06\n",
            ),
        ]);
        usage(&tree.proc()).unwrap()
    }

    #[test]
    fn outgoing_connections_count_and_their_destination_is_named() {
        let usage = usage_with(40000..40008);
        assert_eq!(usage.describe(), "9 of 10 local ports are in use");
        assert_eq!(
            usage.largest,
            Some(LargestUser { name: "connections to 127.0.0.1:2379".into(), amount: 9 })
        );
    }

    #[test]
    fn many_clients_of_one_server_use_up_no_local_ports() {
        assert_eq!(usage_with([6443; 9].into_iter()).used, 1);
    }
}
