//! The checks before every route, and the headers on every answer.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, CACHE_CONTROL, CONNECTION, VARY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use jaild_protocol::{Refusal, RefusalCode};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::blocking::panicked;
use crate::error::ApiError;
use crate::listen::ConnectionState;
use crate::{Gateway, Shared, browser, health, jobe, metrics, vpl};

/// A host with this many slots can spare one to delay a wrong key.
const SLOTS_TO_SPARE_ONE: usize = 4;

pub async fn handle(
    State(gateway): State<Shared>,
    Extension(connection): Extension<Arc<ConnectionState>>,
    request: Request,
    next: Next,
) -> Response {
    let mut timer = gateway.requests.start(&request);
    let is_native = request.uri().path().starts_with("/v1/");
    let origin = gateway.access.cors_origin(request.headers()).filter(|_| is_native);
    let caller = match vpl::key_in(request.uri().path()) {
        Some(key) => gateway.access.identify_key(&key),
        None => gateway.access.identify(request.headers()),
    };
    let share = connection.permit.begin_request(caller.as_ref().ok());
    let has_wrong_key = caller.is_err_and(|error| error.refusal.code == RefusalCode::UnknownKey);
    let must_close = has_wrong_key || share.is_err();
    if has_wrong_key {
        delay_wrong_key(&gateway, is_job(&request)).await;
    }
    let mut response = match refusal(&gateway, &request, share) {
        Some(refusal) => refusal,
        None if origin.is_some() && request.method() == Method::OPTIONS => preflight(),
        // Unwinding drops the request's permits, and cancels its job.
        None => (AssertUnwindSafe(next.run(request)).catch_unwind().await)
            .unwrap_or_else(|_| ApiError::from(panicked()).into_response()),
    };
    timer.status = response.status().as_u16();
    let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let (headers, text) = (response.headers_mut(), HeaderValue::from_static);
    headers.insert(X_CONTENT_TYPE_OPTIONS, text("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(text("no-store"));
    if let Some(origin) = origin {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, text("Retry-After"));
        headers.append(VARY, text("Origin"));
    }
    // During a drain, a proxy must keep no connection that is about to be closed.
    if (must_close || gateway.health.is_draining()) && !is_upgrade {
        headers.insert(CONNECTION, text("close"));
    }
    response
}

/// The answer to a request that does not reach its route.
fn refusal(gateway: &Gateway, request: &Request, share: Result<(), Refusal>) -> Option<Response> {
    let path = request.uri().path();
    // Moodle's pages are of another origin, and their tickets are their credentials.
    if path == health::PATH || vpl::is_for_browsers(path) {
        return None;
    }
    if let Err(error) = browser::guard(gateway, request) {
        return Some(error.into_response());
    }
    if jobe::serves(path) {
        // Jobe's routes check `takes_work` themselves, to refuse in their own form.
        return share.err().map(|refusal| jobe::busy(request.method(), refusal));
    }
    if vpl::key_in(path).is_some() {
        // A stopping gateway still answers for the tasks that it has.
        return share.err().map(|refusal| ApiError::from(refusal).into_response());
    }
    let refusal = share.and(gateway.takes_work()).err().filter(|_| path != metrics::PATH)?;
    Some(ApiError::from(refusal).into_response())
}

/// Whether the shipped balancer gives the request one of this host's slots.
fn is_job(request: &Request) -> bool {
    let is_socket = ["/v1/socket", "/v1/pair"].contains(&request.uri().path());
    let is_post = request.method() == Method::POST && vpl::key_in(request.uri().path()).is_none();
    is_post || (is_socket && request.uri().query() != Some("status"))
}

async fn delay_wrong_key(gateway: &Gateway, is_job: bool) {
    let Some(delay) = gateway.access.count_wrong_key() else { return };
    // A delayed job holds a balancer's slot, so delaying them all would lock the right keys out.
    // `--lame-duck` is what shows that there is a balancer.
    if !is_job || gateway.options.lame_duck.is_zero() {
        return sleep(delay).await;
    }
    static ONE_SLOT: Semaphore = Semaphore::const_new(1);
    if let Ok(_permit) = ONE_SLOT.try_acquire() {
        if gateway.daemon.info().await.is_ok_and(|(_, load)| load.slots >= SLOTS_TO_SPARE_ONE) {
            sleep(delay).await;
        }
    }
}

fn preflight() -> Response {
    let allowed = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, Content-Type, X-API-KEY"),
        (ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}
