//! Requests and their replies.
//!
//! rtnetlink's own connection queues a whole dump in memory, and drops a message if one attribute is
//! new to it. So this reads a datagram at a time, and its callers pick the few attributes they need.

use std::io;
use std::net::IpAddr;

use nix::libc;
use rtnetlink::packet_core::{
    DefaultNla, Emitable, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NlasIterator, parse_i32,
};
use rtnetlink::sys::{self, protocols::NETLINK_ROUTE};

const HEADER_LENGTH: usize = 16;

/// The kernel fills no datagram of a dump beyond this.
const DATAGRAM_LIMIT: usize = 32 << 10;

pub struct Socket {
    socket: sys::Socket,
    datagram: Vec<u8>,
}

impl Socket {
    pub fn open() -> io::Result<Self> {
        Ok(Self { socket: sys::Socket::new(NETLINK_ROUTE)?, datagram: Vec::with_capacity(DATAGRAM_LIMIT) })
    }

    /// Hands `each` the payload of every reply. `flags` must ask for a dump or an acknowledgement.
    pub fn request(
        &mut self,
        kind: u16,
        flags: u16,
        body: &[u8],
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let mut request = [&[0; HEADER_LENGTH], body].concat();
        let length = request.len() as u32;
        let mut header = NetlinkBuffer::new(&mut request);
        header.set_length(length);
        header.set_message_type(kind);
        header.set_flags(NLM_F_REQUEST | flags);
        self.socket.send(&request, 0)?;
        loop {
            self.datagram.clear();
            match self.socket.recv(&mut self.datagram, libc::MSG_TRUNC) {
                Ok(length) if length > self.datagram.len() => {
                    return Err(io::Error::other("a reply is too long"));
                }
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            for (kind, payload) in messages(&self.datagram) {
                if kind != NLMSG_DONE && kind != NLMSG_ERROR {
                    each(payload);
                    continue;
                }
                return match payload.get(..4).and_then(|code| parse_i32(code).ok()) {
                    Some(code) if code < 0 => Err(io::Error::from_raw_os_error(code.saturating_neg())),
                    _ => Ok(()),
                };
            }
        }
    }
}

/// The type and payload of each message in a datagram.
pub fn messages(mut datagram: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let message = NetlinkBuffer::new_checked(datagram).ok()?;
        datagram = datagram.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        Some((message.message_type(), message.payload()))
    })
}

/// Hands `each` the type and value of every attribute that follows a header of `skip` bytes.
pub fn attributes(payload: &[u8], skip: usize, mut each: impl FnMut(u16, &[u8])) {
    for attribute in NlasIterator::new(payload.get(skip..).unwrap_or_default()).map_while(Result::ok) {
        each(attribute.kind(), attribute.value());
    }
}

pub fn encode(part: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; part.buffer_len()];
    part.emit(&mut bytes);
    bytes
}

/// The body of a request about one address.
pub fn about(header: &impl Emitable, attribute: u16, address: IpAddr) -> Vec<u8> {
    let octets = match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    [encode(header), encode(&DefaultNla::new(attribute, octets))].concat()
}

pub fn family(address: IpAddr) -> rtnetlink::packet_route::AddressFamily {
    (if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 } as u8).into()
}
