//! The nftables rules of a jail, written just as `nft --numeric list ruleset` prints them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::addresses::{never, ranges, through_gateway};
use super::config::{BridgeConfig, Destination};
use super::name_servers::NameServers;

/// Like the host's own addresses, these are opened only one at a time, and never by a wide range.
const SENSITIVE: [&str; 10] = [
    // Link-local, and the clouds' metadata services that lie elsewhere.
    "169.254.0.0/16",
    "fe80::/10",
    "100.100.100.200/32",
    "168.63.129.16/32",
    "192.0.0.0/24",
    "fd00:ec2::/32",
    "fd20:ce::/32",
    // Multicast, reserved and broadcast.
    "224.0.0.0/4",
    "240.0.0.0/4",
    "ff00::/8",
];

const PRIVATE: [&str; 11] = [
    "10.0.0.0/8",
    "100.64.0.0/10",
    "172.16.0.0/12",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    // All but global unicast, and so unique local addresses and NAT64.
    "::/3",
    "4000::/2",
    "8000::/1",
    // Teredo and other protocols' own, and 6to4.
    "2001::/23",
    "2002::/16",
];

/// A reset ends a `connect` at once, and a dropped datagram fails its `send` with EPERM. The link
/// needs neighbour discovery (135 and 136), which only the kernel can send.
///
/// All namespaces share the neighbour and conntrack tables. So the only next hops are the gateway and
/// the DNS relay, whatever `MSG_DONTROUTE` asks, and what has passed `output` is paced: SYNs and UDP.
const HEAD: &str = "table inet jaild {
chain refuse {
meta l4proto 6 reject with tcp reset
drop
}
chain pace {
type filter hook postrouting priority 0; policy accept;
oif \"lo\" accept
tcp flags 0x2 limit rate over 100/second burst 300 packets drop
meta l4proto 17 limit rate over 200/second burst 400 packets drop
}
chain output {
type filter hook output priority 0; policy drop;
oif \"lo\" accept
icmpv6 type { 135, 136 } accept
meta l4proto != { 6, 17 } drop
rt ip nexthop != { 198.19.255.2, 198.19.255.3 } goto refuse
rt ip6 nexthop != { fd00::2, fd00::3 } goto refuse
";
const ACCEPT: &str = "accept";
const REFUSE: &str = "goto refuse";

/// The first rule that matches decides. `own` are the host's addresses.
pub fn write(config: &BridgeConfig, servers: &NameServers, own: &[IpNet]) -> String {
    let seen_by_job = |listed: &Destination| Destination {
        range: through_gateway(listed.range).unwrap_or(listed.range),
        ..*listed
    };
    let dns = |server: IpAddr| Destination { range: server.into(), port: Some(53) };
    let (addresses, wide): (Vec<_>, Vec<_>) =
        config.reachable.0.iter().map(seen_by_job).partition(Destination::is_one_address);
    let guarded = never().chain(ranges(&SENSITIVE)).chain(own.iter().copied());
    let tiers: [(Vec<Destination>, &str); 6] = [
        (servers.as_the_job_sees_them().map(dns).collect(), ACCEPT),
        (addresses, ACCEPT),
        (guarded.map(Into::into).collect(), REFUSE),
        (config.unreachable.0.iter().map(seen_by_job).collect(), REFUSE),
        (wide, ACCEPT),
        (ranges(&PRIVATE).map(Into::into).collect(), REFUSE),
    ];
    let mut text = String::from(HEAD);
    for (destinations, verdict) in tiers {
        text.extend(destinations.iter().map(|to| format!("{} {verdict}\n", matching(to))));
    }
    text + "accept\n}\n}\n"
}

fn matching(destination: &Destination) -> String {
    let Destination { range, port } = destination;
    let family = if range.addr().is_ipv6() { "ip6" } else { "ip" };
    let port = port.map(|port| format!(" th dport {port}")).unwrap_or_default();
    match destination.is_one_address() {
        true => format!("{family} daddr {}{port}", range.addr()),
        false => format!("{family} daddr {range}"),
    }
}

/// The first rule that is not as it was written, and what stands in its place.
pub fn first_difference<'a>(written: &'a str, listed: &'a str) -> Option<(&'a str, &'a str)> {
    let lines =
        |text: &'a str| text.lines().map(str::trim).filter(|line| !line.is_empty()).chain([""]);
    lines(written).zip(lines(listed)).find(|(written, listed)| written != listed)
}
