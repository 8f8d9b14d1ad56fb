//! What one key can't take from the others: threads, the daemon's connections and memory.

use std::fs::{self, File};

use jaild_tests::Folder;
use rustix::fs::{FlockOperation, flock};

use super::*;

const CROWD: usize = 60;

fn threads(gateway: &Gateway) -> usize {
    fs::read_dir(format!("/proc/{}/task", gateway.pid())).unwrap().count()
}

#[test]
fn uploads_to_a_slow_cache_wait_without_threads() {
    let (keys, cache) = (Keys::default(), Folder::default());
    let [slow, other] = ["slow", "other"].map(|name| keys.add(name, ""));
    let gateway = keyed(Daemon::shared(), &keys, &format!("--cache-dir {}", cache.path("")));
    let body = br#"{"file_contents": ""}"#;
    let put = |key| with_key(&gateway, key).begin("PUT", "/restapi/files/a", body);
    assert_eq!(Response::read(put(&slow)).status, 204);
    let lock = File::open(cache.path("jobe/slow")).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();

    let waiting: Vec<_> = (0..CROWD).map(|_| put(&slow)).collect();
    let held = (CROWD * body.len()) as f64;
    wait_for_metric(&with_key(&gateway, &other), "jaild_gateway_body_bytes", held);
    assert_eq!(Response::read(put(&other)).status, 204);
    assert!(threads(&gateway) < CROWD / 3);
    flock(&lock, FlockOperation::Unlock).unwrap();
    assert!(waiting.into_iter().all(|stream| Response::read(stream).status == 204));
}

#[test]
fn many_questions_share_a_few_connections_to_the_daemon() {
    let daemon = Daemon::start("");
    let gateway = keyless(&daemon, "");
    daemon.signal(Signal::STOP);
    let waiting: Vec<_> = (0..CROWD).map(|_| gateway.http().begin("GET", STATUS, b"")).collect();
    // Its answer comes after the others have been read.
    let page = gateway.http().get("/");
    daemon.signal(Signal::CONT);
    assert_eq!(page.status, 200);
    for stream in waiting {
        assert!(Response::read(stream).json(200)["load"]["connections"].as_u64().unwrap() < 10);
    }
}

#[test]
fn jobe_answers_are_capped_and_cant_pile_up_unread() {
    let gateway = keyless(Daemon::shared(), "--max-answer 4M");
    let spec = |source| {
        let parameters = json!({"streamsize": 60});
        json!({"run_spec": {"language_id": "python3", "sourcecode": source, "parameters": parameters}})
    };
    let outcome =
        || gateway.http().post("/restapi/runs", &spec("print(1)")).json(200)["outcome"].take();
    let flood = spec("import os; os.write(1, bytes(3 << 20)); os.write(2, bytes(3 << 20))");
    let unread = gateway.http().begin("POST", "/restapi/runs", flood.to_string().as_bytes());
    unread.peek(&mut [0]).unwrap();
    assert_eq!(outcome(), 21);
    assert_eq!(Response::read(unread).json(200)["stdout"].as_str().unwrap().len(), 2 << 20);
    assert_eq!(outcome(), 15);
}
