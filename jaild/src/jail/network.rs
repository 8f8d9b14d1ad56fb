//! The jail's network namespace, which holds nothing but a loopback interface.

use std::os::fd::AsFd;

use rustix::fs::CWD;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use crate::failure::{Result, Step};
use crate::{fsutil, sys};

pub fn raise_loopback() -> Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
        .step("open a socket")?;
    sys::raise_loopback(socket.as_fd()).step("bring up the jail's loopback interface")
}

/// How often the job tried to reach an address and found no route. Opening a socket, which
/// runtimes do just to look, does not count.
pub fn attempts() -> Result<u64> {
    let ipv4 = fsutil::read(CWD, "/proc/net/snmp")?;
    let mut rows = ipv4.lines().map(str::split_whitespace);
    let mut counters = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
    let unrouted = counters.find(|(name, _)| *name == "OutNoRoutes").map(|(_, count)| count);
    let ipv6 = fsutil::optional(fsutil::read(CWD, "/proc/net/snmp6"))?;
    let unrouted6 = ipv6.as_deref().map_or(Some("0"), |ipv6| fsutil::field(ipv6, "Ip6OutNoRoutes"));
    Ok(fsutil::number(unrouted, "OutNoRoutes")? + fsutil::number(unrouted6, "Ip6OutNoRoutes")?)
}
