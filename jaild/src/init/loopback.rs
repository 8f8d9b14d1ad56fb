//! Sets up the jail's own `lo`, with a few rtnetlink requests.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;

use jaild::common::error::{Context, Result};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

const INDEX: [u8; 4] = 1u32.to_ne_bytes();
/// With no address but 127.0.0.1 and ::1, `getaddrinfo` with AI_ADDRCONFIG finds not even localhost.
/// For IPv4 it is content with a peer, which is better: Open MPI shuns a `lo` with two addresses.
pub const IPV4_PEER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
pub const SECOND_IPV6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
/// This range holds the multicast addresses and the broadcast address.
const GROUPS: (Ipv4Addr, u8) = (Ipv4Addr::new(224, 0, 0, 0), 3);
const HEADER_LEN: usize = 16;

/// Without a bridge, what the job multicasts or broadcasts comes back to it, as on a laptop.
pub fn raise(has_bridge: bool) -> Result<()> {
    const STEP: &str = "set up the jail's loopback interface";
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)
        .context(STEP)?;
    let add_address = |family: i32, prefix, local: &[u8], peer: &[u8]| {
        let head = [family as u8, prefix, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_HOST];
        let (local, peer) = (attribute(libc::IFA_LOCAL, local), attribute(libc::IFA_ADDRESS, peer));
        request(&socket, libc::RTM_NEWADDR, &[&head, &INDEX, &local, &peer])
    };
    // First, so that it takes the place of the one that the kernel adds.
    add_address(libc::AF_INET, 8, &Ipv4Addr::LOCALHOST.octets(), &IPV4_PEER.octets())
        .context(STEP)?;
    let flags = ((libc::IFF_UP | libc::IFF_MULTICAST) as u32).to_ne_bytes();
    request(&socket, libc::RTM_NEWLINK, &[&[0; 4], &INDEX, &flags, &flags]).context(STEP)?;
    match add_address(libc::AF_INET6, 64, &SECOND_IPV6.octets(), &SECOND_IPV6.octets()) {
        // The kernel lacks IPv6, or the host has turned it off.
        Err(Errno::OPNOTSUPP | Errno::ACCESS) => {}
        other => other.context(STEP)?,
    }
    if has_bridge {
        return Ok(());
    }
    let route: [&[u8]; 6] = [
        &[libc::AF_INET as u8, GROUPS.1, 0, 0],
        &[libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_LINK, libc::RTN_UNICAST],
        &[0; 4],
        &attribute(libc::RTA_DST, &GROUPS.0.octets()),
        &attribute(libc::RTA_OIF, &INDEX),
        &attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets()),
    ];
    request(&socket, libc::RTM_NEWROUTE, &route).context(STEP)
}

/// `value` is a multiple of 4 bytes, so it needs no padding.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat()
}

/// Sends one message, and returns the kernel's answer to it.
fn request(socket: &OwnedFd, kind: u16, parts: &[&[u8]]) -> rustix::io::Result<()> {
    let body = parts.concat();
    let length = ((HEADER_LEN + body.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16).to_ne_bytes();
    rustix::io::write(
        socket,
        &[&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], &body].concat(),
    )?;
    let mut answer = [0; 256];
    let length = rustix::io::read(socket, &mut answer)?;
    let error = answer[..length].get(HEADER_LEN..).and_then(<[u8]>::first_chunk);
    match i32::from_ne_bytes(*error.ok_or(Errno::BADMSG)?) {
        0 => Ok(()),
        negated => Err(Errno::from_raw_os_error(-negated)),
    }
}
