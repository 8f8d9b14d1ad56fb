//! `/metrics`, for Prometheus. No label comes from a request's own text.

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use jaild_protocol::{Refusal, Status};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::access::Caller;
use crate::error::ApiError;
use crate::request_stats::{Labels, RequestStats};
use crate::{Gateway, Shared};

pub const PATH: &str = "/metrics";
const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Router<Shared> {
    Router::new().route(PATH, get(answer))
}

async fn answer(
    State(gateway): State<Shared>,
    caller: Caller,
) -> Result<impl IntoResponse, ApiError> {
    let report = gateway.health.report().await;
    let is_ready = report.problem().is_none() && !gateway.health.is_draining();
    let mut registry = Registry::with_prefix("jaild");
    describe_gateway(registry.sub_registry_with_prefix("gateway"), &gateway, &caller, is_ready);
    gauges(&mut registry, [("up", "Whether the daemon answers", report.status.is_some().into())]);
    if let Some(status) = &report.status {
        describe_daemon(&mut registry, status);
    }
    let mut text = String::new();
    encode(&mut text, &registry).map_err(|_| Refusal::host("can't write the metrics"))?;
    Ok(([(CONTENT_TYPE, FORMAT)], text))
}

fn describe_gateway(registry: &mut Registry, gateway: &Gateway, caller: &Caller, is_ready: bool) {
    let RequestStats { requests, seconds } = &gateway.requests;
    registry.register("requests", "Requests that have ended", requests.clone());
    registry.register("request_seconds", "Time from headers to answer", seconds.clone());
    // A caller is not told the names of other keys.
    let own = BTreeMap::from([(caller.name.to_string(), gateway.access.rate_limited(caller))]);
    registry.register("rate_limited", "Requests over this key's rate", counters("key", &own));
    let (admitted, waiting) = gateway.daemon.queue.counts();
    let now = [
        ("ready", "Whether /healthz says ready", is_ready.into()),
        ("admitted", "Requests that are with the daemon", admitted as u64),
        ("waiting", "Requests that wait for their key's turn", waiting as u64),
        ("connections", "Open connections", gateway.connections.open() as u64),
        ("body_bytes", "Memory that requests' bodies hold", gateway.bodies.memory.used()),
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
