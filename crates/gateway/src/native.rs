//! The native API, under `/v1`. `native/openapi.yaml` and `docs/api.md` describe it.

mod answer;
mod host;
mod json;
mod request;
mod run;

use std::sync::{Arc, LazyLock};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use jaild_protocol::text::quoted;
use jaild_protocol::{Refusal, RefusalCode};
use serde_json::Value;

use self::answer::Answer;
pub use self::host::{public_refusal, public_status};
pub use self::run::Run;
use crate::Shared;
use crate::access::Caller;
use crate::blocking::blocking;
use crate::error::ApiError;
use crate::quota::Reservation;
use crate::unsent::json_response;

/// A body up to this size is parsed sooner than a thread is woken.
const SMALL_BODY: usize = 8 << 10;
/// About the memory that a short JSON value takes once it is parsed.
const VALUE_SIZE: usize = 128;

pub fn routes() -> Router<Shared> {
    let language_cache = Extension(Arc::new(host::LanguageCache::default()));
    Router::new()
        .route("/v1/runs", post(runs).fallback(wrong_method))
        .route("/v1/languages", get(host::languages).layer(language_cache).fallback(wrong_method))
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
    let (run, held) = read_run(&gateway, &caller, body).await?;
    let max_answer = gateway.options.max_answer;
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
        Err(refusal) => Err(gateway.job_error(refusal).await),
    }
}

/// Reads and checks a run. The reservation covers its memory, and must be kept as long as it is.
pub async fn read_run(
    gateway: &Shared,
    caller: &Caller,
    body: Body,
) -> Result<(Run, Reservation), ApiError> {
    let (body, memory) = gateway.bodies.read(caller, body).await?;
    let is_small = body.len() <= SMALL_BODY;
    let parse =
        move || (Run::parse(&body), body.len().max(json::count_values(&body) * VALUE_SIZE), memory);
    let (run, size, memory) =
        if is_small { parse() } else { gateway.threads.run(caller, move || Ok(parse())).await? };
    let run = run?;
    gateway.bodies.resize(&memory, (size as u64).min(gateway.options.max_body))?;
    gateway.options.check_network(run.job().network)?;
    Ok((run, memory))
}

/// A batch larger than the key's hourly rate can never pass, so it is not told to wait.
fn charge(gateway: &Shared, caller: &Caller, runs: u32) -> Result<(), ApiError> {
    gateway.access.charge(caller, runs).map_err(|wait| match gateway.access.runs_per_hour(caller) {
        Some(rate) if rate < runs.into() => {
            Refusal::request(format!("this key has {rate} runs an hour: send fewer inputs")).into()
        }
        _ => ApiError::rate_limited(wait),
    })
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
