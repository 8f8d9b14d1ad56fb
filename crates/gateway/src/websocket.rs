//! The socket protocol's frames over a WebSocket.
//!
//! `transport` reads and writes the WebSocket, and gives each `side` its bytes. A side stands for
//! one connection to the daemon: `relay` forwards its `J` frames, and `live` runs its `P` frames.

mod client;
mod frame_io;
mod live;
mod relay;
mod side;
mod slow_reader;
mod transport;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper_util::rt::TokioIo;
use jaild_protocol::RefusalCode;
use tungstenite::handshake::server::create_response_with_body;

use crate::access::{Caller, subprotocols};
use crate::error::{ApiError, restarting};
use crate::state::Shared;
use client::{Client, SocketQuotas};

const SUBPROTOCOL: &str = "jaild.v1";

pub fn routes() -> Router<Shared> {
    // The id tells this process from the others behind a balancer. Grading reports name a host by
    // it, so the operator needs it in the log.
    let host = format!("{:016x}", RandomState::new().hash_one(()));
    crate::log::note(&format!("clients know this host as {host}"));
    let quotas = Arc::new(SocketQuotas::default());
    let route = |is_pair| {
        let (host, quotas) = (host.clone(), quotas.clone());
        get(move |State(gateway), caller, request| {
            accept(host, quotas, is_pair, gateway, caller, request)
        })
        .fallback(crate::native::wrong_method)
    };
    Router::new().route("/v1/socket", route(false)).route("/v1/pair", route(true))
}

async fn accept(
    host: String,
    quotas: Arc<SocketQuotas>,
    is_pair: bool,
    gateway: Shared,
    caller: Caller,
    mut request: Request,
) -> Result<Response, ApiError> {
    let Ok(accepted) = create_response_with_body(&request, axum::body::Body::empty) else {
        let message = "this route takes only a WebSocket, version 13: connect with a WebSocket \
                       client, and have any proxy pass the Upgrade header on";
        let error = ApiError::new(RefusalCode::UpgradeRequired, message);
        return Ok(([(UPGRADE, "websocket")], error).into_response());
    };
    // The gateway does not exit while this receiver exists.
    let stopping = gateway.stopping.subscribe();
    let (info, load) = gateway.daemon.info().await.map_err(ApiError::unreachable)?;
    gateway.takes_work()?;
    if load.draining {
        return Err(restarting("daemon").into());
    }
    let (is_prepaid, busy_sides) = Default::default();
    let client = Client { gateway, caller, quotas, info, is_pair, is_prepaid, busy_sides };
    let sides = client.reserve_sides()?;
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let _held = (sides, stopping);
        // The upgrade fails only if the caller has hung up.
        if let Ok(stream) = upgrade.await {
            transport::serve(TokioIo::new(stream), &client).await;
        }
    });
    let is_offered = subprotocols(request.headers()).any(|name| name == SUBPROTOCOL.as_bytes());
    let subprotocol = is_offered.then_some([(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL)]);
    let headers = [("jaild-host", host), ("jaild-slots", load.slots.to_string())];
    Ok((subprotocol, headers, accepted).into_response())
}
