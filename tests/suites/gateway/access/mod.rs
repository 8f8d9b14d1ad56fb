//! Who may call, within which limits, and what a balancer and Prometheus are told.

mod browsers;
mod crowding;
mod draining;
mod health;
mod key_file;
mod keys;
mod limits;
mod listening;

use std::io::{Read, Write};
use std::net::TcpStream;

use jaild_tests::{Daemon, Gateway, Http, Keys, Response, Signal, Value, eventually, json};

const RUNS: &str = "/v1/runs";
const STATUS: &str = "/v1/status";

fn keyless(daemon: &Daemon, options: &str) -> Gateway {
    Gateway::start(daemon, &format!("--no-keys {options}").split_whitespace().collect::<Vec<_>>())
}

fn keyed(daemon: &Daemon, keys: &Keys, options: &str) -> Gateway {
    let options = format!("--keys {} {options}", keys.path());
    Gateway::start(daemon, &options.split_whitespace().collect::<Vec<_>>())
}

fn with_key(gateway: &Gateway, key: &str) -> Http {
    gateway.http().header("X-API-KEY", key)
}

/// Starts a run of `script`, and leaves its answer to be read.
fn begin(http: &Http, script: &str) -> TcpStream {
    let run = json!({"argv": ["sh", "-c", script], "limits": {"wall_ms": 300_000}});
    http.begin("POST", RUNS, run.to_string().as_bytes())
}

fn run(http: &Http, script: &str) -> Response {
    Response::read(begin(http, script))
}

#[track_caller]
fn succeeds(response: &Response) -> Value {
    let result = response.json(200);
    assert_eq!(result["verdict"], "ok", "{result}");
    result
}

#[track_caller]
fn refused(response: &Response, status: u16, code: &str, words: &str) {
    let error = &response.json(status)["error"];
    assert_eq!(error["code"], code, "{error}");
    assert!(error["message"].as_str().unwrap().contains(words), "{error}");
}

/// Sends just these bytes.
fn raw(gateway: &Gateway, bytes: &str) -> TcpStream {
    let mut stream = gateway.http().connect();
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

/// Reads what is left, which must end cleanly.
#[track_caller]
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

fn metric(http: &Http, name: &str) -> Option<f64> {
    let text = http.get("/metrics").text();
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[track_caller]
fn wait_for_metric(http: &Http, name: &str, value: f64) {
    eventually(&format!("{name} is {value}"), || metric(http, name) == Some(value));
}

/// Sends a signal, and waits for one more line of the log with these words.
#[track_caller]
fn signal(gateway: &Gateway, signal: Signal, words: &str) {
    let count = || gateway.log().matches(words).count();
    let before = count();
    gateway.signal(signal);
    eventually(&format!("the log says '{words}'"), || count() > before);
}

/// Lets a job that runs `sleep` go on.
fn wake(daemon: &Daemon) {
    let sleeper = || daemon.builder().tree_named("sleep").pop();
    jaild_tests::wait_for("a job sleeps", sleeper).signal(Signal::KILL);
}
