//! A WebSocket to the student's browser.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tungstenite::handshake::server::create_response_with_body;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

use crate::access::subprotocols;

/// The longest paste.
const MAX_MESSAGE: usize = 256 << 10;
const READ_BUFFER: usize = 4096;
/// How long the browser has to open a socket once it can. After that, the task is abandoned.
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long it has to read the last messages, and answer the Close.
const LINGER: Duration = Duration::from_secs(5);

/// A write that makes no progress for `--stall-timeout` fails.
pub type Socket = WebSocketStream<TokioIo<Upgraded>>;
/// A socket that the browser has yet to open.
pub type Awaited = oneshot::Receiver<OnUpgrade>;

/// The answer to a handshake. None if the request is not one.
pub fn accept(request: &Request) -> Option<Response> {
    let accepted = create_response_with_body(request, Body::empty).ok()?;
    let is_offered = subprotocols(request.headers()).any(|name| name == b"binary");
    Some((is_offered.then_some([(SEC_WEBSOCKET_PROTOCOL, "binary")]), accepted).into_response())
}

pub async fn opened(awaited: Awaited) -> Option<Socket> {
    let stream = timeout(CONNECT_TIME, async { awaited.await.ok()?.await.ok() }).await.ok()??;
    let config = (WebSocketConfig::default().read_buffer_size(READ_BUFFER).write_buffer_size(0))
        // A client that pings and never reads would otherwise pile up pongs.
        .max_write_buffer_size(4 << 20)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    Some(Socket::from_raw_socket(TokioIo::new(stream), Role::Server, Some(config)).await)
}

/// Returns once the browser has had all that was sent.
pub async fn close(mut socket: Socket) {
    let closing = async {
        let frame = CloseFrame { code: CloseCode::Normal, reason: "".into() };
        socket.close(Some(frame)).await.unwrap_or_default();
        while let Some(Ok(_)) = socket.next().await {}
    };
    timeout(LINGER, closing).await.unwrap_or_default();
}
