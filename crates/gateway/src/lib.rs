//! The HTTP gateway: an unprivileged client of the daemon's socket. `docs/gateway.md` describes it.
//!
//! One async thread serves HTTP. A request waits there for its key's turn, and only then gets a thread
//! and a connection to the daemon, so waiting costs little.

#![forbid(unsafe_code)]

// Aborting would let one request's panic end all the others.
#[cfg(panic = "abort")]
compile_error!("the gateway must be built with `panic = \"unwind\"`");

mod access;
mod blocking;
mod body;
mod browser;
mod connection_limiter;
mod daemon;
mod error;
mod fair_queue;
mod health;
mod javac;
mod jobe;
mod json;
pub mod keys;
mod listen;
mod log;
mod metrics;
mod middleware;
mod native;
mod options;
mod page;
mod per_key;
mod quota;
mod request_stats;
mod spool;
mod state;
mod unsent;
mod vpl;
mod websocket;

use std::path::Path;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use jaild_protocol::Refusal;

pub use options::Options;
use state::{Gateway, Shared};

/// Serves until SIGTERM or SIGINT, in front of the daemon that `Engine::select` picks.
pub fn serve(socket: Option<&Path>, options: Options) -> Result<(), Refusal> {
    let address = listen::Address::of(&options)?;
    let gateway = Gateway::new(socket, options)?;
    let routes = Router::new()
        .merge(jobe::routes(&gateway)?)
        .merge(native::routes())
        .merge(vpl::routes(&gateway))
        .merge(websocket::routes())
        .merge(health::routes(gateway.health.clone()))
        .merge(metrics::routes())
        .merge(page::routes())
        .layer(from_fn_with_state(gateway.clone(), middleware::handle))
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
