//! Jobe's errors, whose body is a bare JSON string.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use jaild_protocol::{Refusal, RefusalCode, RefusalKind};
use serde::Serialize;

use crate::error::ApiError;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    text: String,
    /// In seconds.
    retry_after: Option<u64>,
}

impl Failure {
    fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), retry_after: None }
    }

    pub fn bad(text: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub fn missing_file() -> Self {
        let text = "One or more of the specified files is missing/unavailable";
        Self::new(StatusCode::NOT_FOUND, text)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "No such resource: use languages, runs or files/ID")
    }

    pub fn wrong_method() -> Self {
        let text = "Method not allowed: GET languages, POST runs, and PUT or HEAD files/ID";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, text)
    }

    pub fn unavailable(refusal: Refusal) -> Self {
        let failure = Self::new(StatusCode::SERVICE_UNAVAILABLE, refusal.message);
        Self { retry_after: Some(1), ..failure }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error.refusal.code {
            RefusalCode::MissingKey => Self::new(StatusCode::FORBIDDEN, "Missing API key"),
            RefusalCode::UnknownKey => Self::new(StatusCode::FORBIDDEN, "Unknown API key"),
            // CodeRunner shows 401 as a limit that was exceeded, and does not know 429.
            RefusalCode::RateLimited => Self {
                retry_after: Some(error.retry_after),
                ..Self::new(StatusCode::UNAUTHORIZED, "Max RUN rate for this server exceeded")
            },
            _ => Self::new(error.status(), error.refusal.message),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { kind, message, .. }: Refusal) -> Self {
        if kind == RefusalKind::Request {
            return Self::bad(&message);
        }
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("Server exception ({message})"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        // Log a 500, since CodeRunner does not show its body. Other failures may quote the
        // caller's `parameters`, and stay out of the log.
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            crate::log::fault(&self.text);
        }
        let mut response = json(self.status, &self.text);
        if let Some(seconds) = self.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

pub fn json(status: StatusCode, body: &impl Serialize) -> Response {
    match serde_json::to_vec(body) {
        Ok(body) => (status, [(header::CONTENT_TYPE, "application/json")], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
