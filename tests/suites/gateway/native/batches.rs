//! Many inputs in one request, and the size of an answer.

use std::io::Read;

use jaild_tests::{Daemon, Gateway, KIB, Keys, MIB, Response, eventually, json};

use super::{RUNS, each, refused, run};

#[test]
fn sources_are_compiled_once_and_each_input_gets_a_fresh_jail() {
    let daemon = Daemon::start("");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let text = "#include <stdio.h>\nint main(int c, char **v) { int n; scanf(\"%d\", &n); \
                printf(\"%s %d\", v[c - 1], 12 / n); return !fopen(\"mark\", \"wx\"); }";
    let body = json!({
        "sources": [{"name": "main.c", "text": text}],
        "args": ["all"],
        "stdin": "1",
        "inputs": [{}, {"stdin": "0"}, {"stdin": "4", "args": ["own"]}],
    });
    let answer = gateway.http().post(RUNS, &body).json(200);
    assert_eq!(each(&answer["results"], "/verdict"), json!(["ok", "signal", "ok"]));
    assert_eq!(each(&answer["results"], "/stdout/text"), json!(["all 12", "", "own 3"]));
    assert_eq!(answer["compile"]["verdict"], "ok");
    assert_eq!(daemon.status()["totals"]["verdicts"], json!({"ok": 3, "signal": 1}));
}

#[test]
fn sources_that_do_not_compile_fail_every_input() {
    let sources = json!([{"name": "main.c", "text": "int main() { return oops; }"}]);
    let answer = run(json!({"sources": sources, "inputs": [{}, {}]}));
    assert_eq!(each(&answer["results"], "/verdict"), json!(["compile", "compile"]));
    assert_eq!(each(&answer["results"], "/compile"), json!([null, null]));
    assert!(answer["compile"]["stderr"]["text"].as_str().unwrap().contains("oops"));
}

#[test]
fn each_input_has_its_own_share_of_the_answer() {
    let gateway = Gateway::start(Daemon::shared(), &["--no-keys", "--max-answer", "1M"]);
    let post = |body| gateway.http().post(RUNS, &body);
    let script = "yes | head -c $0; head -c 300000 /dev/zero >big; echo >small";
    let answer = post(json!({
        "argv": ["sh", "-c", script],
        "collect": ["big", "small"],
        "inputs": [{"args": ["2000000"]}, {"args": ["1000"]}],
    }));
    let results = &answer.json(200)["results"];
    assert_eq!(each(results, "/limits/output"), json!([256 * KIB, 256 * KIB]));
    assert_eq!(each(results, "/stdout/truncated"), json!([true, false]));
    assert_eq!(each(results, "/not_collected"), json!([["big"], []]));
    assert_eq!(each(&results[0]["files"], "/name"), json!(["small"]));
    assert!(results[0]["not_collected_reasons"]["big"].as_str().unwrap().contains("not fit"));

    let asking = |output| post(json!({"argv": ["true"], "limits": {"output": output}}));
    asking(512 * KIB).json(200);
    refused(&asking(512 * KIB + 1), 400, "invalid", "an answer holds 1 MB");

    let script = "head -c 1048400 /dev/zero >a; mkdir b; cd b; seq 150 | xargs touch";
    let many = post(json!({"argv": ["sh", "-c", script], "collect": ["a", "b"]})).json(200);
    assert_eq!(many["not_collected"].as_array().unwrap()[100..], ["."]);
}

#[test]
fn answers_that_nobody_reads_do_not_pile_up() {
    let gateway = Gateway::start(Daemon::shared(), &["--no-keys", "--max-answer", "2M"]);
    // As JSON this is 12 MB, more than a socket takes.
    let script = "head -c 1M /dev/zero; head -c 1M /dev/zero >&2";
    let body = json!({"argv": ["sh", "-c", script], "limits": {"output": MIB}}).to_string();
    let mut unread = gateway.http().begin("POST", RUNS, body.as_bytes());
    unread.read_exact(&mut [0]).unwrap();
    let small = || gateway.http().post(RUNS, &json!({"argv": ["true"]}));
    refused(&small(), 503, "busy", "unread");
    drop(unread);
    eventually("a run is taken again", || small().status == 200);
}

#[test]
fn each_input_counts_against_the_keys_rate() {
    let keys = Keys::default();
    let key = keys.add("course", "--runs-per-hour 4");
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    let http = gateway.http().header("Authorization", &format!("Bearer {key}"));
    let batch = |n| http.post(RUNS, &json!({"argv": ["true"], "inputs": vec![json!({}); n]}));
    refused(&batch(5), 400, "invalid", "4 runs an hour");
    batch(3).json(200);
    let over = batch(2);
    refused(&over, 429, "rate_limited", "rate");
    assert!((800..=900).contains(&over.header("retry-after").unwrap().parse().unwrap()));
    batch(1).json(200);
}

#[test]
fn another_key_gets_its_turn_between_the_inputs_of_batches() {
    let (daemon, keys) = (Daemon::start("slots = 1"), Keys::default());
    let [greedy, other] = ["greedy", "other"].map(|name| keys.add(name, ""));
    let gateway = Gateway::start(&daemon, &["--keys", &keys.path()]);
    let [greedy, other] = [greedy, other].map(|key| gateway.http().header("X-API-KEY", &key));
    let batch = json!({"argv": ["sleep", "0.1"], "inputs": vec![json!({}); 256]}).to_string();
    let _batches = [(); 3].map(|()| greedy.begin("POST", RUNS, batch.as_bytes()));
    eventually("the batches wait", || other.get("/v1/status").json(200)["load"]["waiting"] == 2);
    Response::read(other.begin("POST", RUNS, br#"{"argv": ["true"]}"#)).json(200);
    let finished = daemon.status()["totals"]["verdicts"]["ok"].as_u64().unwrap();
    assert!(finished < 256, "it waited for {finished} runs");
}
