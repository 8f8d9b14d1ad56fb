//! Errors outside Jobe's routes: the socket protocol's refusal, with a status and a stable code.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use jaild_protocol::{Refusal, RefusalKind};
use serde_json::json;

use crate::Shared;
use crate::access::{Caller, Denied};
use crate::body::BadBody;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    kind: RefusalKind,
    message: String,
    /// In seconds.
    retry_after: Option<u64>,
}

impl ApiError {
    /// Its kind follows from `status`. `message` gives the cause, then the cure.
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let kind = match status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => RefusalKind::Busy,
            _ if status.is_server_error() => RefusalKind::Host,
            _ => RefusalKind::Request,
        };
        let retry_after = (kind == RefusalKind::Busy).then_some(1);
        Self { status, code, kind, message: message.into(), retry_after }
    }

    pub fn rate_limited(wait: Duration) -> Self {
        let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
        let message = format!("this key is over its rate: send the job again in {seconds}s");
        let error = Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message);
        Self { retry_after: Some(seconds), ..error }
    }

    /// For a question that the daemon did not answer.
    pub fn unreachable(refusal: Refusal) -> Self {
        if refusal.kind != RefusalKind::Host {
            return refusal.into();
        }
        let error = Self::new(StatusCode::SERVICE_UNAVAILABLE, "unreachable", refusal.message);
        Self { kind: RefusalKind::Host, ..error }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal.kind {
            RefusalKind::Request => (StatusCode::BAD_REQUEST, "invalid"),
            RefusalKind::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            RefusalKind::Host => (StatusCode::INTERNAL_SERVER_ERROR, "host_fault"),
        };
        Self::new(status, code, refusal.message)
    }
}

impl From<ApiError> for Refusal {
    fn from(ApiError { kind, message, .. }: ApiError) -> Self {
        Self { kind, message, restarting: false }
    }
}

impl From<Denied> for ApiError {
    fn from(denied: Denied) -> Self {
        let (code, message) = match denied {
            Denied::MissingKey => (
                "missing_key",
                "the request has no key: send it as `Authorization: Bearer KEY` or `X-API-KEY: KEY`",
            ),
            Denied::UnknownKey => {
                ("unknown_key", "this gateway does not know the key: ask its administrator for one")
            }
        };
        Self::new(StatusCode::UNAUTHORIZED, code, message)
    }
}

impl From<BadBody> for ApiError {
    fn from(bad: BadBody) -> Self {
        let (status, code) = match bad {
            BadBody::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            BadBody::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
            BadBody::NoRoom => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            BadBody::Broken => (StatusCode::BAD_REQUEST, "malformed"),
        };
        Self::new(status, code, bad.message())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, code, kind, message, retry_after } = self;
        let body = json!({"error": {"kind": kind, "code": code, "message": message}});
        let mut response =
            (status, [(CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response();
        let headers = response.headers_mut();
        headers.extend(retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// A handler that takes a `Caller` runs only for one who may call.
impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Result<Self, ApiError> {
        Ok(gateway.access.identify(&parts.headers)?)
    }
}
