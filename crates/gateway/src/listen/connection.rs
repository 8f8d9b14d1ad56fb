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

use super::seats::Seat;
use super::socket::Stream;
use super::wire::{Link, Wire};
use crate::Shared;

/// The most bytes of a request's line and headers, and so of a connection's buffer.
const MAX_HEAD: usize = 32 * 1024;

pub async fn serve(gateway: Shared, routes: Router, stream: Box<dyn Stream>, seat: Seat) {
    let (link, options) = (Link::new(seat), &gateway.options);
    let wire = Wire::new(stream, link.clone(), options.stall_timeout);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|request: Request<Incoming>| {
        link.has_asked.store(true, Relaxed);
        // TCP shows a half-close and a hang-up alike. Only a request that may run a job, or store
        // a file, is worth cancelling.
        link.allow_half_close(request.method().is_safe());
        let has_key = gateway.access.identify(request.headers()).is_ok();
        if has_key {
            link.seat.work_for_key();
        }
        answer(routes.call(request), link.clone(), has_key)
    });
    let mut http = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(options.idle_timeout)
            .max_buf_size(MAX_HEAD)
            .max_header_size(MAX_HEAD)
            .serve_connection(TokioIo::new(wire), service)
            .with_upgrades()
    );
    let mut first_headers = pin!(tokio::time::sleep(options.header_timeout));
    let mut stopping = Some(gateway.stopping.subscribe()).filter(|stopping| !*stopping.borrow());
    let mut is_closing = false;
    loop {
        let has_asked = || link.has_asked.load(Relaxed);
        tokio::select! {
            biased;
            () = stopped(&mut stopping), if !is_closing => if !has_asked() {
                // Nothing waits for it, and what it may yet ask is refused.
                stopping = None;
                continue;
            },
            // An error here is the caller's: a hang-up, a stall, or bytes that are not HTTP.
            _ = &mut http => return,
            () = &mut first_headers, if !has_asked() => if has_asked() { continue } else { return },
            () = link.seat.dismissed.notified() => if !link.seat.has_shown_key() { return },
        }
        is_closing = true;
        link.hurry();
        http.as_mut().graceful_shutdown();
    }
}

async fn answer(
    routed: impl Future<Output = Result<Response, Infallible>>,
    link: Arc<Link>,
    has_key: bool,
) -> Result<Response, Infallible> {
    let response = routed.await?;
    link.allow_half_close(false);
    if has_key && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        link.seat.rest();
    }
    Ok(response)
}

async fn stopped(stopping: &mut Option<watch::Receiver<bool>>) {
    match stopping {
        Some(stopping) => drop(stopping.wait_for(|&is_stopping| is_stopping).await),
        None => std::future::pending().await,
    }
}
