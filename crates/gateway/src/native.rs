//! The native API, under `/v1`. `native/openapi.yaml` and `docs/api.md` describe it.

mod answer;
mod host;
mod request;
mod run;

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{any, get, post};
use jaild_protocol::RefusalCode;
use jaild_protocol::text::quoted;
use serde_json::Value;

use self::answer::Answer;
pub use self::host::{public_refusal, public_status};
pub use self::run::Run;
use crate::Shared;
use crate::access::Caller;
use crate::blocking::blocking;
use crate::error::ApiError;
use crate::json;
use crate::quota::Reservation;
use crate::unsent::json_response;

/// Parsing a body up to this size takes less time than waking a thread.
const SMALL_BODY: usize = 8 << 10;
/// About the memory that a short JSON value takes once it is parsed.
const VALUE_SIZE: usize = 128;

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
    let (run, held) = read_run(&gateway, &caller, body).await?;
    let mut answer = Answer::new(run, gateway.options.max_answer)?;
    gateway.access.charge(&caller, answer.runs() as u32)?;
    let unsent = gateway.unsent.clone();
    let done = gateway.daemon.work_in_turns(&caller, None, move |work| {
        let _held = &held;
        if answer.is_blank() {
            unsent.check_room(work.caller)?;
        }
        let json = answer.advance(work).map_err(|why| host::public_refusal(work.info, why))?;
        Ok(json.map(|json| unsent.response(work.caller, json)))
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

async fn openapi() -> Result<Response, ApiError> {
    static DOCUMENT: LazyLock<Bytes> = LazyLock::new(|| {
        let yaml = include_str!("native/openapi.yaml");
        let mut document: Value = serde_norway::from_str(yaml).expect("a test reads the document");
        document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
        format!("{document:#}\n").into()
    });
    Ok(json_response(blocking(|| Ok(DOCUMENT.clone())).await?))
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
