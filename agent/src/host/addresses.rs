//! Which addresses are this host's.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;

/// Whether a connection to `address` stays on this host.
pub fn is_local(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified() || own().contains(&address)
}

/// The addresses of the host's interfaces.
pub fn own() -> Vec<IpAddr> {
    let addresses = getifaddrs().into_iter().flatten().filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|address| IpAddr::from(address.ip()));
        v4.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
    });
    addresses.collect()
}
