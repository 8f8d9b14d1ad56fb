//! Accepting connections, and letting them finish.

mod connection;
mod socket;
mod stream;

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use jaild_protocol::Refusal;
use jaild_protocol::units::format_time;
use rustix::process::geteuid;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::{Shared, log};
pub use socket::Address;
use socket::Listener;
pub use stream::ConnectionState;

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub async fn serve(gateway: &Shared, address: Address, routes: Router) -> Result<(), Refusal> {
    let catch = |kind| {
        signal(kind).map_err(|error| Refusal::host(format!("can't handle signals: {error}")))
    };
    let stop = [catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?];
    let reload = catch(SignalKind::hangup())?;
    let (listener, address) = Listener::open(&address, gateway.options.listen_mode).await?;
    if geteuid().is_root() {
        log::note(
            "warning: the gateway is running as root, which it does not need: run it as a user \
             in the group 'jaild', as jaild-gateway.service does",
        );
    }
    log::note(&format!("listening on {address}"));
    notify_systemd("READY=1");
    tokio::spawn(reload_keys(gateway.clone(), reload));
    tokio::select! {
        never = accept(gateway, &listener, routes) => match never {},
        stopped = drain(gateway, stop) => stopped,
    }
}

async fn accept(gateway: &Shared, listener: &Listener, routes: Router) -> Infallible {
    loop {
        match listener.accept().await {
            Ok(stream) => {
                let permit = gateway.connections.acquire().await;
                tokio::spawn(connection::serve(gateway.clone(), routes.clone(), stream, permit));
            }
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            // Descriptors or memory have run out. The caller waits in the backlog meanwhile.
            Err(error) => {
                log::fault(&format!("can't accept a connection: {error}: trying again"));
                gateway.connections.evict_one();
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn reload_keys(gateway: Shared, mut signal: Signal) {
    while signal.recv().await.is_some() {
        let gateway = gateway.clone();
        if let Err(refusal) = crate::blocking::blocking(move || gateway.access.load()).await {
            log::note(&format!("keeping the old keys: {}", refusal.message));
        }
    }
}

/// Waits for the signal to stop, and then for the requests that were taken.
async fn drain(gateway: &Shared, mut stop: [Signal; 2]) -> Result<(), Refusal> {
    either(&mut stop).await;
    gateway.health.start_draining();
    notify_systemd("STOPPING=1");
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
        () = either(&mut stop) => Err(Refusal::host("a second signal cut off the remaining requests")),
    }
}

async fn either([one, other]: &mut [Signal; 2]) {
    tokio::select! {
        _ = one.recv() => {}
        _ = other.recv() => {}
    }
}

fn notify_systemd(state: &str) {
    if let Err(error) = jaild_protocol::systemd::notify(state) {
        log::note(&format!("can't tell systemd {state}: {error}"));
    }
}
