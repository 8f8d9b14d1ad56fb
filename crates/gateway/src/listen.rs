//! Accepting connections, and letting them finish.

mod connection;
mod seats;
mod signals;
mod socket;
mod wire;

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use jaild_protocol::Refusal;
use jaild_protocol::client::allow_most_open_files;
use jaild_protocol::units::format_time;
use rustix::process::geteuid;
use tokio::time::{sleep, timeout};

use crate::{Shared, log};
pub use seats::Seats;
use signals::{Signal, tell_systemd};
pub use socket::Address;
use socket::Listener;

/// For the daemon's connections and the files of running jobs.
const SPARE_DESCRIPTORS: u64 = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub async fn serve(gateway: &Shared, address: Address, routes: Router) -> Result<(), Refusal> {
    let (stop, reload) = (Signal::stop()?, Signal::reload()?);
    let listener = Listener::open(&address, gateway.options.listen_mode).await?;
    if geteuid().is_root() {
        log::note(
            "warning: the gateway is running as root, which it does not need: run it as a user \
             in the group 'jaild', as jaild-gateway.service does",
        );
    }
    log::note(&format!("listening on {}", listener.name));
    tell_systemd("READY=1");
    tokio::spawn(reload_keys(gateway.clone(), reload));
    tokio::select! {
        never = accept(gateway, &listener, routes) => match never {},
        stopped = drain(gateway, stop) => stopped,
    }
}

/// Raises the limit on descriptors, and gives as many of the `wanted` connections as fit in it.
pub fn room_for_connections(wanted: u32) -> Result<usize, Refusal> {
    let most = allow_most_open_files()
        .map_err(|error| Refusal::host(format!("can't raise the limit on open files: {error}")))?;
    // A WebSocket takes two.
    let room = (most.unwrap_or(u64::MAX).saturating_sub(SPARE_DESCRIPTORS) / 2).max(1);
    if room < wanted.into() {
        log::note(&format!(
            "warning: the limit on open files leaves room for {room} connections, not {wanted}: \
             raise it with `ulimit -Hn` or LimitNOFILE="
        ));
    }
    Ok(room.min(wanted.into()) as usize)
}

async fn accept(gateway: &Shared, listener: &Listener, routes: Router) -> Infallible {
    loop {
        match listener.accept().await {
            Ok(stream) => {
                let seat = gateway.seats.take().await;
                tokio::spawn(connection::serve(gateway.clone(), routes.clone(), stream, seat));
            }
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            // Descriptors or memory have run out. The caller waits in the backlog meanwhile.
            Err(error) => {
                log::fault(&format!("can't accept a connection: {error}: trying again"));
                gateway.seats.dismiss_one();
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn reload_keys(gateway: Shared, mut signal: Signal) {
    loop {
        signal.next().await;
        let gateway = gateway.clone();
        if let Err(refusal) = crate::daemon::blocking(move || gateway.access.load()).await {
            log::note(&format!("keeping the old keys: {}", refusal.message));
        }
    }
}

/// Waits for the signal to stop, and then for the requests that were taken.
async fn drain(gateway: &Shared, mut signal: Signal) -> Result<(), Refusal> {
    signal.next().await;
    gateway.health.start_draining();
    tell_systemd("STOPPING=1");
    log::note("draining: a second signal stops it at once");
    let finished = async {
        sleep(gateway.options.lame_duck).await;
        gateway.stopping.send_replace(true);
        timeout(gateway.options.drain_timeout, gateway.stopping.closed()).await
    };
    tokio::select! {
        finished = finished => finished.map_err(|_| {
            let waited = format_time(gateway.options.drain_timeout.as_millis() as u64);
            Refusal::host(format!("requests were cut off after {waited}: raise --drain-timeout"))
        }),
        () = signal.next() => Err(Refusal::host("a second signal cut off the remaining requests")),
    }
}
