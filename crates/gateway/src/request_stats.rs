//! The counts and durations of requests, for `/metrics`.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

const SECONDS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 120.];
/// The status for a caller that hung up before its answer, as in nginx's logs.
const HUNG_UP: u16 = 499;

pub type Labels<const N: usize> = [(&'static str, String); N];

pub struct RequestStats {
    pub requests: Family<Labels<2>, Counter>,
    pub seconds: Family<Labels<1>, Histogram>,
}

/// Counts one request when it is dropped.
pub struct RequestTimer<'a> {
    stats: &'a RequestStats,
    route: Option<MatchedPath>,
    began: Instant,
    pub status: u16,
}

impl Default for RequestStats {
    fn default() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(SECONDS);
        Self { requests: Family::default(), seconds: Family::new_with_constructor(seconds) }
    }
}

impl RequestStats {
    pub fn start(&self, request: &Request) -> RequestTimer<'_> {
        let route = request.extensions().get().cloned();
        RequestTimer { stats: self, route, began: Instant::now(), status: HUNG_UP }
    }
}

impl Drop for RequestTimer<'_> {
    fn drop(&mut self) {
        let route = ("route", self.route.as_ref().map_or("other", MatchedPath::as_str).to_owned());
        let RequestStats { requests, seconds } = self.stats;
        requests.get_or_create(&[route.clone(), ("status", self.status.to_string())]).inc();
        seconds.get_or_create(&[route]).observe(self.began.elapsed().as_secs_f64());
    }
}
