//! The native API, under `/v1`. `native/openapi.yaml` and `docs/api.md` describe it.

mod answer;
mod host;
mod json;
mod request;
mod run;

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use jaild_protocol::text::quoted;
use jaild_protocol::units::{MIB, parse_size};
use jaild_protocol::{Refusal, RefusalCode, RefusalKind};
use serde_json::Value;

use self::answer::Answer;
pub use self::host::{public_refusal, public_status};
pub use self::run::Run;
use crate::Shared;
use crate::access::Caller;
use crate::daemon::blocking;
use crate::error::ApiError;

/// A body up to this size is parsed sooner than a thread is woken.
const SMALL_BODY: usize = 8 << 10;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "native")]
pub struct Options {
    /// The most output and collected files in one answer
    #[arg(long, value_name = "SIZE", default_value = "32M", value_parser = answer_size)]
    pub(crate) max_answer: u64,
}

/// What lasts from one request to the next.
#[derive(Default)]
pub struct Kept {
    languages: host::LanguageCache,
}

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/v1/runs", post(runs).fallback(wrong_method))
        .route("/v1/languages", get(host::languages).fallback(wrong_method))
        .route("/v1/profiles", get(host::profiles).fallback(wrong_method))
        .route("/v1/status", get(host::status).fallback(wrong_method))
        .route("/v1/openapi.json", get(openapi).fallback(wrong_method))
        .route("/v1", any(not_found))
        .route("/v1/", any(not_found))
        .route("/v1/{*rest}", any(not_found))
}

async fn runs(
    State(gateway): State<Shared>,
    caller: Caller,
    body: Body,
) -> Result<Response, ApiError> {
    let (body, held) = gateway.bodies.read(&caller, body).await?;
    let is_small = body.len() <= SMALL_BODY;
    let parse = move || (Run::parse(&body), held);
    let (run, held) =
        if is_small { parse() } else { gateway.lanes.run(&caller, move || Ok(parse())).await? };
    let run = run?;
    gateway.options.check_network(run.network())?;
    let max_answer = gateway.options.native.max_answer;
    let mut answer = Answer::new(run, max_answer)?;
    charge(&gateway, &caller, answer.runs() as u32)?;
    let unsent = gateway.unsent.of(&caller);
    let done = gateway.daemon.work_in_turns(&caller, None, move |work| {
        let _held = &held;
        if answer.is_blank() {
            unsent.check_room(max_answer)?;
        }
        let json = answer.advance(work).map_err(|why| host::public_refusal(work.offer, why))?;
        Ok(json.map(|json| unsent.response(json)))
    });
    match done.await {
        Ok(response) => Ok(response),
        Err(refusal) => Err(failure(&gateway, refusal).await),
    }
}

/// A batch that no wait would make room for is not told to wait.
fn charge(gateway: &Shared, caller: &Caller, runs: u32) -> Result<(), ApiError> {
    gateway.access.charge(caller, runs).map_err(|wait| match gateway.access.runs_per_hour(caller) {
        Some(rate) if rate < runs.into() => {
            Refusal::request(format!("this key has {rate} runs an hour: send fewer inputs")).into()
        }
        _ => ApiError::rate_limited(wait),
    })
}

/// Tells a daemon that is gone, which a balancer can route around, from a fault in one job.
async fn failure(gateway: &Shared, refusal: Refusal) -> ApiError {
    if refusal.kind == RefusalKind::Host && gateway.daemon.status().await.is_err() {
        return ApiError::unreachable(refusal);
    }
    refusal.into()
}

async fn openapi() -> Result<Response, ApiError> {
    static DOCUMENT: LazyLock<Result<Bytes, Refusal>> = LazyLock::new(|| {
        let mut document: Value = serde_norway::from_str(include_str!("native/openapi.yaml"))
            .map_err(|error| Refusal::host(format!("the OpenAPI document is broken: {error}")))?;
        document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
        Ok(format!("{document:#}\n").into())
    });
    Ok(json_response(blocking(|| DOCUMENT.clone()).await?))
}

/// The router adds `Allow`.
pub async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    let (path, method) = (quoted(uri.path()), quoted(method.as_str()));
    let message = format!("{path} does not take {method}: use a method from the Allow header");
    ApiError::new(RefusalCode::WrongMethod, message)
}

async fn not_found(uri: Uri) -> ApiError {
    let path = quoted(uri.path());
    let message = format!("there is nothing at {path}: /v1/openapi.json lists the routes");
    ApiError::new(RefusalCode::NotFound, message)
}

pub fn json_response(json: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.into()).into_response()
}

fn answer_size(text: &str) -> Result<u64, String> {
    let size = parse_size(text).map_err(|error| error.to_string())?;
    (MIB..=4096 * MIB).contains(&size).then_some(size).ok_or_else(|| "give 1M to 4G".into())
}
