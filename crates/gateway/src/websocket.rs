//! The socket protocol's frames over a WebSocket.
//!
//! `transport` moves messages, and gives each `side` its bytes. A side is one conversation: `relay`
//! takes its `J` and `Q` frames to the daemon, and `live` runs its `P` frames.

mod client;
mod frame_io;
mod live;
mod relay;
mod side;
mod transport;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::http::HeaderMap;
use axum::http::header::UPGRADE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jaild_protocol::RefusalCode;
use jaild_protocol::frame::MAX_MESSAGE;

use crate::Shared;
use crate::access::Caller;
use crate::error::{ApiError, restarting};
use crate::quota::Quota;
use client::Client;

const SUBPROTOCOL: &str = "jaild.v1";
/// What an idle socket costs. A larger message gets room as it comes.
const READ_BUFFER: usize = 4096;

struct Sockets {
    /// Tells this process from the others behind a balancer.
    host: String,
    open_sides: Quota,
}

type Handshake = Result<WebSocketUpgrade, WebSocketUpgradeRejection>;

pub fn routes() -> Router<Shared> {
    let host = format!("{:016x}", RandomState::new().hash_one(()));
    // Grading reports name a host by this id, so the operator needs it in the log.
    crate::log::note(&format!("clients know this host as {host}"));
    let sockets = Arc::new(Sockets { host, open_sides: Quota::default() });
    let route = |is_pair| {
        let sockets = sockets.clone();
        get(move |State(gateway), caller: Caller, headers: HeaderMap, handshake: Handshake| {
            accept(sockets, gateway, caller, client::credentials(&headers), is_pair, handshake)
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
    let (sides, most) =
        (sockets.open_sides.reservation(&client.caller), client.gateway.options.max_sockets);
    if !sides.resize_within(1 + u64::from(is_pair), |_| most) {
        let message =
            format!("this key may have {most} WebSockets open: close some, or raise --max-sockets");
        return Err(ApiError::new(RefusalCode::TooManySockets, message));
    }
    let accepted = handshake
        .protocols([SUBPROTOCOL])
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(0)
        .max_write_buffer_size(MAX_MESSAGE)
        .max_message_size(MAX_MESSAGE)
        .max_frame_size(MAX_MESSAGE)
        .on_upgrade(async move |socket| {
            let _held = (sides, stopping);
            transport::serve(socket, &client).await;
        });
    let headers = [("jaild-host", sockets.host.clone()), ("jaild-slots", load.slots.to_string())];
    Ok((headers, accepted).into_response())
}
