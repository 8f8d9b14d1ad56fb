//! Who may use Jobe's routes, and from which web pages.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::failure::Failure;
use crate::Shared;

const CORS_METHODS: &str = "GET, POST, OPTIONS, PUT, HEAD, DELETE";
const CORS_HEADERS: &str =
    "X-API-KEY, Origin, X-Requested-With, Content-Type, Accept, Access-Control-Request-Method";

/// Answers a preflight, or checks the key and that the gateway takes work. Adds the CORS headers.
pub async fn authorize(
    State(gateway): State<Shared>,
    mut request: Request,
    next: Next,
) -> Response {
    let access = &gateway.access;
    let anyone = access.has_keys().then(|| HeaderValue::from_static("*"));
    let origin = anyone.or_else(|| access.cors_origin(request.headers()));
    let mut response = if request.method() == Method::OPTIONS {
        StatusCode::NO_CONTENT.into_response()
    } else if let Err(stopping) = gateway.takes_work() {
        Failure::unavailable(stopping).into_response()
    } else {
        match access.identify(request.headers()) {
            Ok(caller) => {
                request.extensions_mut().insert(caller);
                next.run(request).await
            }
            Err(denied) => Failure::from(denied).into_response(),
        }
    };
    if let Some(origin) = origin {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        for (name, value) in [
            (header::ACCESS_CONTROL_ALLOW_METHODS, CORS_METHODS),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, CORS_HEADERS),
        ] {
            headers.insert(name, HeaderValue::from_static(value));
        }
    }
    response
}
