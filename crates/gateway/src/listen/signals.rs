//! What a service manager says to the gateway, and hears from it.

use std::ffi::c_int;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;

use jaild_protocol::Refusal;
use rustix::net::{SendFlags, SocketAddrUnix, sendto};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::pipe;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use crate::log;

pub struct Signal(UnixStream);

impl Signal {
    pub fn stop() -> Result<Self, Refusal> {
        Self::catch(&[SIGTERM, SIGINT])
    }

    pub fn reload() -> Result<Self, Refusal> {
        Self::catch(&[SIGHUP])
    }

    pub async fn next(&mut self) {
        if let Err(error) = self.0.read_u8().await {
            log::note(&format!("can't hear signals any more: {error}: stop it with SIGKILL"));
            std::future::pending().await
        }
    }

    fn catch(signals: &[c_int]) -> Result<Self, Refusal> {
        let open = || {
            let (reader, writer) = std::os::unix::net::UnixStream::pair()?;
            for &signal in signals {
                pipe::register(signal, writer.try_clone()?)?;
            }
            reader.set_nonblocking(true)?;
            UnixStream::from_std(reader)
        };
        open().map(Self).map_err(|error| Refusal::host(format!("can't handle signals: {error}")))
    }
}

pub fn tell_systemd(state: &str) {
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
