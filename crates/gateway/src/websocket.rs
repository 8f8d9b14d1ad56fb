//! The socket protocol's frames over a WebSocket.
//!
//! `carrier` moves messages, and gives each `side` its bytes. A side is one conversation: `relay`
//! takes its `J` and `Q` frames to the daemon, and `live` runs its `P` frames.

mod carrier;
mod live;
mod mail;
mod policy;
mod relay;
mod side;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::http::HeaderMap;
use axum::http::header::UPGRADE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jaild_protocol::RefusalCode;
use jaild_protocol::frame::MAX_PAYLOAD;
use jaild_protocol::units::parse_count;

use crate::access::Caller;
use crate::error::{ApiError, restarting};
use crate::options::parse_timeout;
use crate::{Shared, lock};
use policy::Client;

const SUBPROTOCOL: &str = "jaild.v1";
const MAX_MESSAGE: usize = 2 * MAX_PAYLOAD;
/// What an idle socket costs. A larger message gets room as it comes.
const READ_BUFFER: usize = 4096;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "websocket")]
pub struct Options {
    /// The most WebSockets that one key may have open. One to /v1/pair counts twice
    #[arg(long, value_name = "N", default_value = "1024", value_parser = parse_count)]
    max_sockets: u64,
    /// How long a WebSocket may go without a job or a question
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_timeout)]
    socket_idle: Duration,
}

struct Sockets {
    /// Tells this process from the others behind a balancer.
    host: String,
    /// Open sides, by caller.
    open: Mutex<HashMap<Arc<str>, u64>>,
}

/// A socket's share of its key's allowance.
struct Seat {
    sockets: Arc<Sockets>,
    name: Arc<str>,
    sides: u64,
}

type Handshake = Result<WebSocketUpgrade, WebSocketUpgradeRejection>;

pub fn routes() -> Router<Shared> {
    let host = format!("{:016x}", RandomState::new().hash_one(()));
    // A report names a host by this, and the operator must be able to find it.
    crate::log::note(&format!("clients know this host as {host}"));
    let sockets = Arc::new(Sockets { host, open: Mutex::default() });
    let route = |is_pair| {
        let sockets = sockets.clone();
        get(move |State(gateway), caller: Caller, headers: HeaderMap, handshake: Handshake| {
            accept(sockets, gateway, caller, policy::credentials(&headers), is_pair, handshake)
        })
        .fallback(crate::native::wrong_method)
    };
    Router::new().route("/v1/socket", route(false)).route("/v1/pair", route(true))
}

async fn accept(
    sockets: Arc<Sockets>,
    gateway: Shared,
    caller: Caller,
    credentials: HeaderMap,
    is_pair: bool,
    handshake: Handshake,
) -> Result<Response, ApiError> {
    let Ok(handshake) = handshake else {
        let message = "this route takes only a WebSocket, version 13: connect with a WebSocket \
                       client, and have any proxy pass the Upgrade header on";
        let error = ApiError::new(RefusalCode::UpgradeRequired, message);
        return Ok(([(UPGRADE, "websocket")], error).into_response());
    };
    // The gateway does not exit while this is held.
    let stopping = gateway.stopping.subscribe();
    let (offer, load) = gateway.daemon.offer().await.map_err(ApiError::unreachable)?;
    gateway.takes_work()?;
    if load.draining {
        return Err(restarting("daemon").into());
    }
    let (is_prepaid, busy_sides) = Default::default();
    let client = Client { gateway, caller, credentials, offer, is_pair, is_prepaid, busy_sides };
    let sides = 1 + u64::from(is_pair);
    let seat =
        Seat::take(&sockets, client.caller.name.clone(), sides, client.options().max_sockets)?;
    let accepted = handshake
        .protocols([SUBPROTOCOL])
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(0)
        .max_write_buffer_size(MAX_MESSAGE)
        .max_message_size(MAX_MESSAGE)
        .max_frame_size(MAX_MESSAGE)
        .on_upgrade(async move |socket| {
            let _held = (seat, stopping);
            carrier::carry(socket, &client).await;
        });
    let headers = [("jaild-host", sockets.host.clone()), ("jaild-slots", load.slots.to_string())];
    Ok((headers, accepted).into_response())
}

impl Sockets {
    fn open(&self) -> MutexGuard<'_, HashMap<Arc<str>, u64>> {
        lock(&self.open)
    }
}

impl Seat {
    fn take(
        sockets: &Arc<Sockets>,
        name: Arc<str>,
        sides: u64,
        most: u64,
    ) -> Result<Self, ApiError> {
        let mut open = sockets.open();
        let own = open.entry(name.clone()).or_default();
        if *own + sides > most {
            let message = format!(
                "this key may have {most} WebSockets open: close some, or raise --max-sockets"
            );
            return Err(ApiError::new(RefusalCode::TooManySockets, message));
        }
        *own += sides;
        Ok(Self { sockets: sockets.clone(), name, sides })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.sockets.open().entry(self.name.clone()).and_modify(|own| *own -= self.sides);
    }
}
