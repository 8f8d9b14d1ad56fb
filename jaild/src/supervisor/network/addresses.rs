//! The addresses of the link between a jail and its network stack.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// The stack would take these for the host itself, or for IPv4 addresses.
const ALIASES: [&str; 4] = ["0.0.0.0/8", "127.0.0.0/8", "::/96", "::ffff:0.0.0.0/96"];

/// The link's networks. The first is from the range for benchmarks, so that it hides no real host.
/// slirp4netns fixes the second, and the last number of the stack's own addresses.
pub const LINK: [&str; 2] = ["198.19.255.0/24", "fd00::/64"];
/// Leads to the host's 127.0.0.1 or ::1.
pub const GATEWAY: u8 = 2;
/// Leads to the name server in the stack's own `/etc/resolv.conf`.
pub const DNS_RELAY: u8 = 3;
pub const JAIL: u8 = 100;

pub fn on_link(number: u8, is_ipv6: bool) -> IpAddr {
    match is_ipv6 {
        true => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, number.into()).into(),
        false => Ipv4Addr::new(198, 19, 255, number).into(),
    }
}

pub fn ranges(written: &'static [&str]) -> impl Iterator<Item = IpNet> {
    written.iter().map(|range| range.parse().expect("a built-in range is valid"))
}

/// What no list can open.
pub fn never() -> impl Iterator<Item = IpNet> {
    ranges(&ALIASES).chain(ranges(&LINK))
}

/// Where a job finds `range`, if that is the host's loopback address.
pub fn through_gateway(range: IpNet) -> Option<IpNet> {
    let loopbacks: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let loopback = loopbacks.into_iter().find(|&loopback| range == loopback.into())?;
    Some(on_link(GATEWAY, loopback.is_ipv6()).into())
}
