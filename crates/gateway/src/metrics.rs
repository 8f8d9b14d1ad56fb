//! `/metrics`, for Prometheus. No label comes from a request's own text.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use jaild_protocol::{Refusal, Status};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::access::Caller;
use crate::error::ApiError;
use crate::{Gateway, Shared, health};

pub const PATH: &str = "/metrics";
const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SECONDS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 120.];
/// Stands for a caller that left before its answer, as in nginx's logs.
const HUNG_UP: u16 = 499;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

/// Counts one request when it is dropped.
pub struct Tally<'a> {
    metrics: &'a Metrics,
    route: Option<MatchedPath>,
    began: Instant,
    pub status: u16,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(SECONDS);
        Self { requests: Family::default(), seconds: Family::new_with_constructor(seconds) }
    }
}

impl Metrics {
    pub fn tally(&self, request: &Request) -> Tally<'_> {
        let route = request.extensions().get().cloned();
        Tally { metrics: self, route, began: Instant::now(), status: HUNG_UP }
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let route = ("route", self.route.as_ref().map_or("other", MatchedPath::as_str).to_owned());
        let Metrics { requests, seconds } = self.metrics;
        requests.get_or_create(&[route.clone(), ("status", self.status.to_string())]).inc();
        seconds.get_or_create(&[route]).observe(self.began.elapsed().as_secs_f64());
    }
}

pub fn routes() -> Router<Shared> {
    Router::new().route(PATH, get(answer))
}

async fn answer(State(gateway): State<Shared>, _: Caller) -> Result<impl IntoResponse, ApiError> {
    let finding = health::examine(&gateway).await;
    let is_ready = finding.trouble().is_none() && !gateway.health.is_draining();
    let mut registry = Registry::with_prefix("jaild");
    describe_gateway(registry.sub_registry_with_prefix("gateway"), &gateway, is_ready);
    gauges(&mut registry, [("up", "Whether the daemon answers", finding.status.is_some().into())]);
    if let Some(status) = &finding.status {
        describe_daemon(&mut registry, status);
    }
    let mut text = String::new();
    encode(&mut text, &registry).map_err(|_| Refusal::host("can't write the metrics"))?;
    Ok(([(CONTENT_TYPE, FORMAT)], text))
}

fn describe_gateway(registry: &mut Registry, gateway: &Gateway, is_ready: bool) {
    let Metrics { requests, seconds } = &gateway.metrics;
    registry.register("requests", "Requests that have ended", requests.clone());
    registry.register("request_seconds", "Time from headers to answer", seconds.clone());
    let rate_limited = gateway.access.rate_limited.clone();
    registry.register("rate_limited", "Requests over a key's rate", rate_limited);
    let (admitted, waiting) = gateway.daemon.turns.counts();
    let now = [
        ("ready", "Whether /healthz says ready", is_ready.into()),
        ("admitted", "Requests that are with the daemon", admitted as u64),
        ("waiting", "Requests that wait for their key's turn", waiting as u64),
        ("connections", "Open connections", gateway.seats.taken() as u64),
        ("body_bytes", "Memory that requests' bodies hold", gateway.bodies.used()),
    ];
    gauges(registry, now);
}

fn describe_daemon(registry: &mut Registry, Status { load, totals, .. }: &Status) {
    let now = [
        ("slots", "Jobs that may run at once", load.slots as u64),
        ("running", "Jobs that run", load.running as u64),
        ("queue", "Jobs that may wait", load.queue as u64),
        ("waiting", "Jobs that wait in the daemon", load.waiting as u64),
        ("memory_bytes", "What running jobs' memory limits may add up to", load.memory),
        ("memory_reserved_bytes", "What they do add up to", load.memory_reserved),
    ];
    gauges(registry, now);
    registry.register("verdicts", "Jobs that have ended", counters("verdict", &totals.verdicts));
    registry.register("refusals", "Jobs that were refused", counters("kind", &totals.refusals));
}

fn gauges<const N: usize>(registry: &mut Registry, values: [(&str, &str, u64); N]) {
    for (name, help, value) in values {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
}

fn counters(label: &'static str, counts: &BTreeMap<String, u64>) -> Family<Labels<1>, Counter> {
    let family = Family::<_, Counter>::default();
    for (name, &count) in counts {
        family.get_or_create(&[(label, name.clone())]).inc_by(count);
    }
    family
}
