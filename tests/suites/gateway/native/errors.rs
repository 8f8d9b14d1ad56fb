//! Requests that get no verdict.

use jaild_tests::{Daemon, Gateway, Keys, Signal, Value, eventually, json};

use super::{RUNS, refused};
use crate::breakable::BreakableHost;

/// Each case is added to `base`.
#[track_caller]
fn all_refused(base: Value, code: &str, cases: &[(Value, &str)]) {
    for (extra, words) in cases {
        let mut body = base.as_object().unwrap().clone();
        body.extend(extra.as_object().unwrap().clone());
        refused(&Gateway::shared().http().post(RUNS, &body.into()), 400, code, words);
    }
}

#[test]
fn a_body_of_the_wrong_shape_is_refused_with_the_path_at_fault() {
    let file = json!({"name": "a", "text": ""});
    let cases = [
        (json!({"timeout": 1}), "timeout: unknown field"),
        (json!({"files": [file, {"name": "b", "url": ""}]}), "files[1].url: unknown field"),
        (json!({"files": [file, {"name": "b"}]}), "files[1]: it has no content"),
        (json!({"files": [["a", "text"]]}), "files[0]: invalid type"),
        (json!({"inputs": [{"stdin": {"base64": "a-b"}}]}), "inputs[0].stdin.base64: this is not"),
        (json!({"stdin": {"text": "", "base64": ""}}), "stdin: it has both"),
        (json!({"limits": {"wall": 1}}), "limits: unknown limit 'wall'"),
        (json!({"priority": 0.5}), "priority: invalid value"),
        (json!({"env": {"N": 1}}), "env.N: invalid type"),
        (json!({"workspace": "/home"}), "workspace: the gateway shares no folder"),
        (json!({"mounts": [{"path": "/data"}]}), "mounts: the gateway shares no folder"),
        (json!({"queue_key": "mine"}), "each key has one queue"),
        (json!({"sources": [file]}), "both argv and sources"),
        (json!({"language": "c"}), "language: this goes with sources"),
        (json!({"argv": []}), "nothing to run"),
        (json!({"inputs": []}), "give 1 to 256"),
        (json!({"inputs": vec![json!({}); 257]}), "give 1 to 256"),
        (json!({"argv": vec![""; 100_001]}), "over 100000 values"),
    ];
    all_refused(json!({"argv": ["true"]}), "malformed", &cases);
    let deep = format!("{{\"limits\": {}", "[".repeat(5000));
    for body in ["", "argv=true", "[[\"true\"]]", "{\"argv\": [\"true\"]} {}", &deep] {
        let response = Gateway::shared().http().send("POST", RUNS, body.as_bytes());
        refused(&response, 400, "malformed", "not a valid run");
    }
}

#[test]
fn what_can_not_be_run_is_refused_even_where_the_source_would_not_compile() {
    let base = json!({"sources": [{"name": "main.c", "text": "oops"}]});
    let cases = [
        (json!({"language": "cobol"}), "unknown language 'cobol'"),
        (json!({"sources": [{"name": "main", "text": ""}]}), "choose with `language`"),
        (json!({"forbid_imports": ["os"]}), "forbidden only in Python"),
        (json!({"forbid_imports": ["os.py"]}), "not a module's name"),
        (json!({"profile": "lax"}), "unknown profile 'lax'"),
        (json!({"limits": {"pids": 100_000}}), "above this host's ceiling"),
        (json!({"files": [{"name": "../a", "text": ""}]}), "leads out of its folder"),
        (json!({"inputs": [{}, {"args": ["a\0"]}]}), "NUL"),
    ];
    all_refused(base.clone(), "invalid", &cases);
    let roomy = json!({"compile_limits": {"disk": 1 << 30}});
    all_refused(base, "malformed", &[(roomy, "the gateway allows 512 MB")]);
}

#[test]
fn a_wrong_path_method_key_or_size_is_a_structured_error() {
    let keys = Keys::default();
    let key = keys.add("course", "");
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path(), "--max-body", "1K"]);
    let http = gateway.http().header("X-API-KEY", &key);
    for path in ["/v1", "/v1/", "/v1/run", "/v1/runs/7"] {
        refused(&http.get(path), 404, "not_found", path);
    }
    for (method, path, allowed) in [("GET", RUNS, "POST"), ("DELETE", "/v1/status", "GET,HEAD")] {
        let response = http.send(method, path, b"");
        refused(&response, 405, "wrong_method", method);
        assert_eq!(response.header("allow"), Some(allowed));
    }
    let padded = |size| http.post(RUNS, &json!({"argv": ["true"], "stdin": "x".repeat(size)}));
    padded(900).json(200);
    refused(&padded(1100), 413, "too_large", "1 KB");
    for path in ["/v1/status", "/v1/profiles", "/v1/languages"] {
        refused(&gateway.http().get(path), 401, "missing_key", "no key");
    }
    let stranger = gateway.http().header("X-API-KEY", "guess");
    refused(&stranger.post(RUNS, &json!({"argv": ["true"]})), 401, "unknown_key", "key");
    assert_eq!(gateway.http().get("/v1/openapi.json").json(200)["openapi"], "3.1.0");
}

#[test]
fn a_full_queue_and_a_lost_daemon_say_when_to_come_back() {
    let mut daemon = Daemon::start("slots = 1\nqueue = 0");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let post = || gateway.http().post(RUNS, &json!({"argv": ["true"]}));
    let long = br#"{"argv": ["sleep", "500"], "limits": {"wall_ms": 500000}}"#;
    let holder = gateway.http().begin("POST", RUNS, long);
    daemon.wait_for_load("running", 1);
    let busy = post();
    refused(&busy, 503, "busy", "queue is full");
    drop(holder);
    daemon.signal(Signal::TERM);
    daemon.wait();
    for lost in [post(), gateway.http().get("/v1/status")] {
        assert_eq!(lost.json(503)["error"]["code"], "unreachable");
        assert!(!lost.text().contains(&daemon.socket()), "{}", lost.text());
        assert_eq!([busy.header("retry-after"), lost.header("retry-after")], [Some("1"); 2]);
    }
    daemon.restart();
    eventually("it runs jobs again", || post().status == 200);
}

#[test]
fn a_toolchain_that_breaks_while_the_gateway_runs_gives_no_verdict() {
    let host = BreakableHost::start();
    let gateway = Gateway::start(&host.daemon, &["--no-keys"]);
    let post = |name: &str, text: &str| {
        gateway.http().post(RUNS, &json!({"sources": [{"name": name, "text": text}]}))
    };
    assert_eq!(post("a.c", "oops").json(200)["verdict"], "compile");
    assert_eq!(post("a.py", "oops").json(200)["verdict"], "exit");
    host.break_toolchains();
    let right = "#include <stdio.h>\nint main(void) { puts(\"1\"); }";
    refused(&post("a.c", right), 500, "host_fault", "can't compile even a correct program");
    refused(&post("a.py", "print(1)"), 500, "host_fault", "can't run even a correct program");
}
