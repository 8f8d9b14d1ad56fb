//! What every request passes on its way to a route, and every answer on its way back.

use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, CACHE_CONTROL, CONNECTION, VARY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::access::browser;
use crate::error::ApiError;
use crate::{Gateway, Shared, health, jobe, metrics};

pub async fn pass(State(gateway): State<Shared>, request: Request, next: Next) -> Response {
    let mut tally = gateway.metrics.tally(&request);
    let is_native = request.uri().path().starts_with("/v1/");
    let origin = gateway.access.cors_origin(request.headers()).filter(|_| is_native);
    let mut response = match admit(&gateway, &request) {
        Err(error) => error.into_response(),
        Ok(()) if origin.is_some() && request.method() == Method::OPTIONS => preflight(),
        Ok(()) => next.run(request).await,
    };
    tally.status = response.status().as_u16();
    let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let (headers, text) = (response.headers_mut(), HeaderValue::from_static);
    headers.insert(X_CONTENT_TYPE_OPTIONS, text("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(text("no-store"));
    if let Some(origin) = origin {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, text("Retry-After"));
        headers.append(VARY, text("Origin"));
    }
    // A proxy then keeps no connection that is about to be closed under it.
    if gateway.health.is_draining() && !is_upgrade {
        headers.insert(CONNECTION, text("close"));
    }
    response
}

fn admit(gateway: &Gateway, request: &Request) -> Result<(), ApiError> {
    let path = request.uri().path();
    if path == health::PATH {
        return Ok(());
    }
    browser::guard(gateway, request)?;
    // Jobe's routes say this in their own form.
    if path != metrics::PATH && !jobe::serves(path) {
        gateway.takes_work()?;
    }
    Ok(())
}

fn preflight() -> Response {
    let allowed = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, Content-Type, X-API-KEY"),
        (ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}
