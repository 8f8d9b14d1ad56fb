//! `sd_notify`, for the daemon and the gateway. The `sd-notify` crate can't reach an abstract socket.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// Sends a state such as `READY=1`. Without systemd it does nothing.
pub fn notify(state: &str) -> io::Result<()> {
    let Ok(target) = std::env::var("NOTIFY_SOCKET") else { return Ok(()) };
    let address = (target.strip_prefix('@'))
        .map_or_else(|| SocketAddr::from_pathname(&target), SocketAddr::from_abstract_name)?;
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(Duration::from_secs(1)))?;
    socket.send_to_addr(state.as_bytes(), &address).map(drop)
}
