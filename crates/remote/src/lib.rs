//! Reaches daemons through a gateway, or a balancer in front of several.
//!
//! Each job gets a WebSocket, and a thread that joins it to a local socket. So the protocol's
//! client runs as it does on a daemon's own socket, and gives the same results.
//!
//! ```no_run
//! use std::{sync::Arc, time::Duration};
//! use jaild_protocol::client::Engine;
//!
//! let server = jaild_remote::Server::new("https://grader.example", Some("KEY"), Duration::from_secs(60))?;
//! let engine = Engine::over(Arc::new(server));
//! println!("{} slots", engine.connect()?.status()?.load.slots);
//! # Ok::<(), jaild_protocol::Refusal>(())
//! ```

#![forbid(unsafe_code)]

mod address;
mod census;
mod handshake;
mod pump;
mod server;
mod transport;

pub use server::Server;
