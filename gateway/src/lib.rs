//! The HTTP gateway: an unprivileged client of the daemon's socket. `docs/gateway.md` describes it.
//!
//! One thread speaks HTTP. A request waits there for its key's turn, and only then gets a thread
//! and a connection to the daemon, so waiting costs little.

#![forbid(unsafe_code)]

mod access;
mod body;
mod daemon;
mod error;
mod health;
mod jobe;
mod listen;
mod metrics;
mod native;
mod options;
mod page;
mod turns;
mod websocket;

use std::path::Path;
use std::sync::Arc;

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
    metrics: metrics::Metrics,
    native: native::Kept,
    /// True once it has been told to stop. Whoever must finish first holds a receiver.
    stopping: watch::Sender<bool>,
}

type Shared = Arc<Gateway>;

/// Serves until SIGTERM or SIGINT, in front of the daemon that [`Engine::select`] picks.
pub fn serve(socket: Option<&Path>, options: Options) -> Result<(), Refusal> {
    let gateway = Arc::new(Gateway {
        access: access::Access::new(&options)?,
        bodies: body::Bodies::new(&options),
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
        .with_state(gateway.clone());
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(daemon::MAX_THREADS)
        .build()
        .map_err(|error| Refusal::host(format!("can't start the gateway: {error}")))?
        .block_on(listen::serve(&gateway, routes))
}
