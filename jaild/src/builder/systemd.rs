//! What systemd hands to a service, and wants to hear from it. Without systemd all of it is idle.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::sockopt::{socket_acceptconn, socket_domain, socket_type};
use rustix::net::{AddressFamily, SocketType};

use jaild::common::error::{Context, Error, Result};
use jaild::common::{log, sys};

/// A number from the environment, where `owner` says that it is meant for this process.
fn own_number(name: &str, owner: &str) -> Option<u64> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    number(name).filter(|_| number(owner) == Some(std::process::id().into()))
}

/// The socket unit's listener. Must be called before this process opens any file.
pub fn take_socket() -> Result<Option<OwnedFd>> {
    let Some(count) = own_number("LISTEN_FDS", "LISTEN_PID") else { return Ok(None) };
    let socket = sys::adopt_first_inherited().context("take the socket from systemd")?;
    let kind = (socket_domain(&socket), socket_type(&socket), socket_acceptconn(&socket));
    if count != 1 || kind != (Ok(AddressFamily::UNIX), Ok(SocketType::STREAM), Ok(true)) {
        return Err(Error::new(
            "take the socket from systemd",
            "it is not one listening Unix socket",
        )
        .hint("Give jaild.socket a single ListenStream= with a path"));
    }
    Ok(Some(socket))
}

/// How often the watchdog should hear from the daemon: three times within its time-out.
pub fn watchdog_interval() -> Option<Duration> {
    own_number("WATCHDOG_USEC", "WATCHDOG_PID")
        .map(|microseconds| Duration::from_micros(microseconds) / 3)
}

/// Sends a state such as `READY=1`. Should that fail, systemd's own time-outs take over.
pub fn notify(state: &str) {
    if let Err(error) = jaild_protocol::systemd::notify(state) {
        log::warn(format_args!("could not tell systemd {state}: {error}"));
    }
}
