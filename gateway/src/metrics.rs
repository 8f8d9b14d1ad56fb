//! `/metrics`, for Prometheus.

use axum::Router;

use crate::Shared;

#[derive(Default)]
pub struct Metrics {}

pub fn routes() -> Router<Shared> {
    Router::new()
}
