//! The native API. `tests/openapi` holds it to its OpenAPI document.

mod batches;
mod errors;
mod host;
mod runs;

use jaild_tests::{Gateway, Response, Value};

const RUNS: &str = "/v1/runs";

#[track_caller]
fn run(body: Value) -> Value {
    Gateway::shared().http().post(RUNS, &body).json(200)
}

/// The error's message, which must hold `words`.
#[track_caller]
fn refused(response: &Response, status: u16, code: &str, words: &str) -> String {
    let error = &response.json(status)["error"];
    assert_eq!(response.header("content-type"), Some("application/json"));
    assert_eq!(error["code"], code, "{error}");
    let message = error["message"].as_str().unwrap();
    assert!(message.contains(words), "no {words:?} in {error}");
    message.into()
}

/// The value at `pointer` in each item of `list`.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned()).collect()
}
