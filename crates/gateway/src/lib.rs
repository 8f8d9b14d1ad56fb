//! The HTTP gateway: an unprivileged client of the daemon's socket. `docs/gateway.md` describes it.
//!
//! One thread speaks HTTP. A request waits there for its key's turn, and only then gets a thread
//! and a connection to the daemon, so waiting costs little.

#![forbid(unsafe_code)]

mod access;
mod body;
mod daemon;
mod error;
mod front;
mod health;
mod jobe;
pub mod keys;
mod lanes;
mod listen;
mod log;
mod metrics;
mod native;
mod options;
mod page;
mod turns;
mod unsent;
mod websocket;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use jaild_protocol::Refusal;
use jaild_protocol::client::Engine;
use tokio::sync::watch;

pub use options::Options;

/// What all requests share.
struct Gateway {
    options: Options,
    daemon: daemon::Daemon,
    access: access::Access,
    bodies: body::Bodies,
    /// For parsing bodies, and for the file cache.
    lanes: lanes::Lanes,
    unsent: unsent::Unsent,
    seats: listen::Seats,
    health: health::Health,
    metrics: metrics::Metrics,
    native: native::Kept,
    /// True once it takes no new work. Whoever must finish first holds a receiver.
    stopping: watch::Sender<bool>,
}

type Shared = Arc<Gateway>;

impl Gateway {
    fn takes_work(&self) -> Result<(), Refusal> {
        if *self.stopping.borrow() {
            return Err(error::restarting("gateway"));
        }
        Ok(())
    }
}

/// Serves until SIGTERM or SIGINT, in front of the daemon that [`Engine::select`] picks.
pub fn serve(socket: Option<&Path>, options: Options) -> Result<(), Refusal> {
    let address = listen::Address::of(&options)?;
    let gateway = Arc::new(Gateway {
        access: access::Access::new(&options)?,
        bodies: body::Bodies::new(&options)?,
        seats: listen::Seats::new(listen::room_for_connections(options.max_connections)?),
        lanes: lanes::Lanes::default(),
        unsent: unsent::Unsent::default(),
        health: health::Health::default(),
        daemon: daemon::Daemon::new(Engine::select(socket)?),
        metrics: metrics::Metrics::default(),
        native: native::Kept::default(),
        stopping: watch::Sender::new(false),
        options,
    });
    let routes = Router::new()
        .merge(jobe::routes(&gateway)?)
        .merge(native::routes())
        .merge(websocket::routes())
        .merge(health::routes())
        .merge(metrics::routes())
        .merge(page::routes())
        .layer(axum::middleware::from_fn_with_state(gateway.clone(), front::pass))
        .with_state(gateway.clone());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(daemon::MAX_THREADS)
        .build()
        .map_err(|error| Refusal::host(format!("can't start the gateway: {error}")))?;
    let served = runtime.block_on(listen::serve(&gateway, address, routes));
    // A thread may still be waiting for a daemon that has hung.
    runtime.shutdown_timeout(Duration::from_secs(1));
    served
}

/// One request's panic must not stop all later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
