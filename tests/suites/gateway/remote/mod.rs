//! `jailctl --server`, through real gateways.

mod caches;
mod platforms;
mod proxy;
mod refusals;
mod retries;
mod same;
mod tls;

use std::process::Command;

use jaild_tests::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

fn url(gateway: &Gateway) -> String {
    format!("http://{}", gateway.address())
}

/// `line` is a shell's, in which `jailctl` has these `options`. It may start with `exec`.
fn shell(options: &str, line: &str) -> Command {
    let line = line.replace("jailctl", &format!("'{}' {options}", binary("jailctl")));
    let mut command = Command::new("sh");
    command.args(["-c", &line]).current_dir(EXAMPLES);
    for name in ["JAILD_KEY", "SSL_CERT_FILE", "SSL_CERT_DIR"] {
        command.env_remove(name);
    }
    command
}

fn at(url: &str, line: &str) -> Command {
    shell(&format!("--server '{url}'"), line)
}

#[track_caller]
fn run(url: &str, line: &str) -> Run {
    with_result(execute(&mut at(url, line)))
}

fn with_result(run: Run) -> Run {
    Run { result: serde_json::from_slice(&run.stdout).unwrap_or_default(), ..run }
}

/// Grades some of an example's submissions, such as `*`.
fn grade(example: &str, submissions: &str) -> String {
    let folder = format!("assignments/{example}");
    format!("jailctl grade {folder} {folder}/submissions/{submissions} --format json")
}

/// The lines of `grade`, by name, and without what differs from one run to the next.
fn marks(run: &Run) -> Vec<Value> {
    let read = |line| steady(serde_json::from_str(line).unwrap());
    let mut marks: Vec<_> = run.out().lines().map(read).collect();
    marks.sort_by_key(|mark| mark["submission"].to_string());
    marks
}

fn steady(value: Value) -> Value {
    let varies = |key: &str| {
        ["wall_ms", "starved_ms", "cpu_ms", "queue_ms", "memory_peak", "warm"].contains(&key)
    };
    let keep = |(key, value): (String, Value)| match key.as_str() {
        "limits" => Some((key, value)),
        _ => (!varies(&key)).then(|| (key, steady(value))),
    };
    match value {
        Value::Object(fields) => Value::Object(fields.into_iter().filter_map(keep).collect()),
        Value::Array(items) => items.into_iter().map(steady).collect(),
        other => other,
    }
}
