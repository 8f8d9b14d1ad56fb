//! Errors outside Jobe's routes: the socket protocol's refusal, with an HTTP status.

use std::time::Duration;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use jaild_protocol::{Refusal, RefusalCode, RefusalKind};
use serde_json::json;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiError {
    pub refusal: Refusal,
    /// In seconds.
    pub retry_after: u64,
}

/// For a request that comes while `server`, the gateway or its daemon, drains.
pub fn restarting(server: &str) -> Refusal {
    let message = format!("the {server} is stopping: send the request again shortly");
    Refusal::new(RefusalCode::Restarting, message)
}

pub fn no_pipe(error: std::io::Error) -> Refusal {
    Refusal::host(format!("the gateway can't use a pipe: {error}: check its limit on open files"))
}

impl ApiError {
    /// `message` gives the cause, then what to do.
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { refusal: Refusal::new(code, message), retry_after: 1 }
    }

    pub fn rate_limited(wait: Duration) -> Self {
        let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
        let message = format!("this key is over its rate: send the job again in {seconds}s");
        Self { retry_after: seconds, ..Self::new(RefusalCode::RateLimited, message) }
    }

    /// For a status request that the daemon did not answer.
    pub fn unreachable(refusal: Refusal) -> Self {
        match refusal.kind {
            RefusalKind::Host => Self::new(RefusalCode::Unreachable, refusal.message),
            _ => refusal.into(),
        }
    }

    pub fn status(&self) -> StatusCode {
        use RefusalCode::*;
        match (self.refusal.kind, self.refusal.code) {
            (_, MissingKey | UnknownKey) => StatusCode::UNAUTHORIZED,
            (_, ForeignHost | ForeignOrigin) => StatusCode::FORBIDDEN,
            (_, NotFound) => StatusCode::NOT_FOUND,
            (_, WrongMethod) => StatusCode::METHOD_NOT_ALLOWED,
            (_, TooSlow) => StatusCode::REQUEST_TIMEOUT,
            (_, TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            (_, UpgradeRequired) => StatusCode::UPGRADE_REQUIRED,
            (_, RateLimited | TooManySockets) => StatusCode::TOO_MANY_REQUESTS,
            (RefusalKind::Request, _) => StatusCode::BAD_REQUEST,
            (RefusalKind::Busy, _) | (_, Unreachable) => StatusCode::SERVICE_UNAVAILABLE,
            (RefusalKind::Host, _) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// A job's refusal gets one of the codes that `openapi.yaml` lists, since callers switch on those.
impl From<Refusal> for ApiError {
    fn from(Refusal { kind, code, message }: Refusal) -> Self {
        Self::new(if code == RefusalCode::Starved { code } else { kind.general_code() }, message)
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        error.refusal
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, body) = (self.status(), json!(self.refusal));
        let mut response =
            (status, [(CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response();
        let headers = response.headers_mut();
        if matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) {
            headers.insert(RETRY_AFTER, self.retry_after.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
