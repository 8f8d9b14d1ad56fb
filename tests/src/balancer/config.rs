//! The shipped `haproxy.cfg`, moved to loopback. The benchmarks use this file too.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddrV4};

const SHIPPED: &str = include_str!("../../../packaging/haproxy.cfg");
const SHIPPED_HOSTS: usize = 3;

/// A random one of loopback's 16 million, so that a server can leave it and come back to it.
pub fn spare_address() -> SocketAddrV4 {
    let [a, b, c, port, ..] = RandomState::new().hash_one(()).to_le_bytes();
    SocketAddrV4::new(Ipv4Addr::new(127, a.max(1), b, c.clamp(1, 254)), 14000 + u16::from(port))
}

/// Only addresses, paths and `maxconn` differ. `hosts` has up to three gateways with their slots,
/// and `folder` gets `admin.sock`. HTTPS needs a `jaild.pem` there.
pub fn local(
    hosts: &[(&str, usize)],
    plain: SocketAddrV4,
    secure: Option<SocketAddrV4>,
    folder: &str,
) -> String {
    let relocate = |line: &str| {
        if line.contains("bind :443") {
            return Some(line.replace(":443", &secure?.to_string()));
        }
        let shipped = |index: usize| format!("10.0.0.{}:4000", index + 1);
        let Some(index) = (0..SHIPPED_HOSTS).find(|index| line.contains(&shipped(*index))) else {
            return Some(line.replace("127.0.0.1:4080", &plain.to_string()));
        };
        let (address, slots) = hosts.get(index)?;
        let line = line.replace(&shipped(index), address);
        Some(line.replace("maxconn 8", &format!("maxconn {slots}")))
    };
    let config: String = SHIPPED.lines().filter_map(relocate).map(|line| line + "\n").collect();
    let folders = ["/var/lib/haproxy", "/run/haproxy", "/etc/haproxy"];
    let config = folders.iter().fold(config, |config, shipped| config.replace(shipped, folder));
    config.replace("/dev/log", "stderr")
}
