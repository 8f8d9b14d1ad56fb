//! `sd_notify`. The `sd-notify` crate lacks abstract sockets, which systemd may name.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;

use rustix::net::{SendFlags, SocketAddrUnix, sendto};

use crate::log;

pub fn notify(state: &str) {
    let Some(target) = std::env::var_os("NOTIFY_SOCKET") else { return };
    let address = match target.as_bytes() {
        [b'@', name @ ..] => SocketAddrUnix::new_abstract_name(name),
        path => SocketAddrUnix::new(path),
    };
    let sent: io::Result<_> = UnixDatagram::unbound()
        .and_then(|socket| Ok(sendto(socket, state.as_bytes(), SendFlags::empty(), &address?)?));
    if let Err(error) = sent {
        log::note(&format!("can't tell systemd {state}: {error}"));
    }
}
