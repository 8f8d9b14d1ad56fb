//! One connection, from its first byte to its close or upgrade.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::watch;

use super::socket::Stream;
use super::stream::{ConnectionState, HttpStream};
use crate::Shared;
use crate::connection_limiter::ConnectionPermit;

/// The most bytes of a request's line and headers, and so of a connection's buffer.
const MAX_HEAD: usize = 32 * 1024;

pub async fn serve(
    gateway: Shared,
    routes: Router,
    stream: Box<dyn Stream>,
    permit: ConnectionPermit,
) {
    let (state, options) = (ConnectionState::new(permit), &gateway.options);
    let stream = HttpStream::new(stream, state.clone(), options.stall_timeout);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        state.has_request.store(true, Relaxed);
        // TCP shows a half-close and a hang-up alike. Only a request that may run a job, or store
        // a file, is worth cancelling.
        state.allow_half_close(request.method().is_safe());
        request.extensions_mut().insert(state.clone());
        answer(routes.call(request), state.clone())
    });
    let mut http = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(options.idle_timeout)
            .max_buf_size(MAX_HEAD)
            .max_header_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
    );
    let mut first_headers = pin!(tokio::time::sleep(options.header_timeout));
    let mut stopping = Some(gateway.stopping.subscribe()).filter(|stopping| !*stopping.borrow());
    let mut is_closing = false;
    loop {
        let has_request = || state.has_request.load(Relaxed);
        tokio::select! {
            biased;
            () = stopped(&mut stopping), if !is_closing => if !has_request() {
                // The drain does not wait for this connection, and its first request is refused.
                stopping = None;
                continue;
            },
            // An error is not logged, since it is the caller's: a hang-up, a stall or bad HTTP.
            _ = &mut http => return,
            () = &mut first_headers, if !has_request() => if has_request() { continue } else { return },
            () = state.permit.evicted.notified() => if !state.permit.has_key() { return },
        }
        is_closing = true;
        state.skips_linger.store(true, Relaxed);
        http.as_mut().graceful_shutdown();
    }
}

async fn answer(
    routed: impl Future<Output = Result<Response, Infallible>>,
    state: Arc<ConnectionState>,
) -> Result<Response, Infallible> {
    let response = routed.await?;
    state.allow_half_close(false);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        state.permit.end_request();
    }
    Ok(response)
}

async fn stopped(stopping: &mut Option<watch::Receiver<bool>>) {
    match stopping {
        Some(stopping) => drop(stopping.wait_for(|&is_stopping| is_stopping).await),
        None => std::future::pending().await,
    }
}
