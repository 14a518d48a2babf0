//! Links from the test's namespace to namespaces of their own. Use them inside `sandbox::isolated`.

use hostkeel_tests::process::shell;
use hostkeel_tests::wait;

/// Makes `ethN`, with 10.0.N.1/24 and fd00:N::1/64. Its far end, `far` in the namespace `peerN`,
/// has .2 and ::2.
pub fn link(n: u8) {
    shell(&format!(
        "mountpoint -q /run/netns/ && test -e /run/netns/.ours || {{
             mount -t tmpfs tmpfs /run && mkdir /run/netns && mount -t tmpfs tmpfs /run/netns && touch /run/netns/.ours
         }}
         ip netns add peer{n}
         ip link add eth{n} type veth peer name far netns peer{n}
         ip addr add 10.0.{n}.1/24 dev eth{n}
         ip addr add fd00:{n}::1/64 dev eth{n} nodad
         ip -n peer{n} addr add 10.0.{n}.2/24 dev far
         ip -n peer{n} addr add fd00:{n}::2/64 dev far nodad
         sysctl -qw net.ipv6.conf.eth{n}.accept_dad=0
         ip link set eth{n} up"
    ));
    set_carrier(n, true);
}

pub fn set_carrier(n: u8, on: bool) {
    shell(&format!("ip -n peer{n} link set far {}", if on { "up" } else { "down" }));
    wait::until("the carrier changes", || {
        shell(&format!("ip route show dev eth{n}")).contains("linkdown") != on
    });
}

/// Makes the kernel try a neighbour, as any traffic would.
pub fn send_packet(address: &str) {
    shell(&format!("echo >/dev/udp/{address}/9"));
}
