//! What one key can't take from the others: connections, threads and memory.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use jaild_tests::{Folder, KIB, Process, execute};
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

#[test]
fn a_key_gets_half_of_the_connections_and_the_only_key_gets_all() {
    let (daemon, keys) = (Daemon::start("slots = 1"), Keys::default());
    let (greedy, other) = (keys.add("greedy", ""), keys.add("other", ""));
    let gateway = keyed(&daemon, &keys, "--max-connections 8");
    let (greedy, other) = (with_key(&gateway, &greedy), with_key(&gateway, &other));
    let mut held: Vec<_> = (0..4).map(|_| begin(&greedy, "sleep 300")).collect();
    wait_for_metric(&other, "jaild_gateway_waiting", 2.0);
    refused(&greedy.get(STATUS), 503, "busy", "its share of the gateway's connections");
    let spec = json!({"run_spec": {"language_id": "python3", "sourcecode": ""}});
    assert_eq!(greedy.post("/restapi/runs", &spec).json(200)["outcome"], 21);
    other.get(STATUS).json(200);

    keys.run("remove other").exits(0);
    signal(&gateway, Signal::HUP, "read 1 key");
    held.extend((0..3).map(|_| begin(&greedy, "sleep 300")));
    wait_for_metric(&greedy, "jaild_gateway_waiting", 5.0);
}

#[test]
fn a_body_counts_for_the_memory_that_its_values_take() {
    let daemon = Daemon::start("slots = 1");
    let gateway = keyless(&daemon, "");
    let _running = begin(&gateway.http(), "sleep 300");
    daemon.wait_for_load("running", 1);
    let body = json!({"argv": vec!["a"; 50_000]}).to_string();
    let _waiting = gateway.http().begin("POST", RUNS, body.as_bytes());
    daemon.wait_for_load("waiting", 1);
    let counted = metric(&gateway.http(), "jaild_gateway_body_bytes").unwrap();
    assert!(counted > 20.0 * body.len() as f64, "{counted}");
}

const WRONG_KEY_DELAY: Duration = Duration::from_secs(1);

fn is_delayed(request: impl FnOnce() -> Response, status: u16) -> bool {
    let began = Instant::now();
    request().json(status);
    began.elapsed() >= WRONG_KEY_DELAY
}

/// Makes the mistakes that are answered at once.
fn use_up_mistakes(gateway: &Gateway) -> Http {
    let wrong = with_key(gateway, "wrong");
    let delayed = (0..20).filter(|_| is_delayed(|| wrong.get(STATUS), 401)).count();
    assert!(delayed < 20 && !gateway.log().contains("wrong keys"));
    wrong
}

#[test]
fn wrong_keys_are_answered_late_and_give_way_to_a_right_one() {
    let keys = Keys::default();
    let key = keys.add("site", "");
    let gateway = keyed(Daemon::shared(), &keys, "--max-connections 4");
    let (wrong, right) = (use_up_mistakes(&gateway), with_key(&gateway, &key));
    assert!(is_delayed(|| wrong.get(STATUS), 401));
    assert!(is_delayed(|| run(&wrong, "true"), 401));
    assert!(is_delayed(|| wrong.get("/restapi/languages"), 403));
    assert!(gateway.log().contains("many requests have wrong keys"));
    eventually("a right key takes the connection of a wrong one", || {
        let waiting = [(); 4].map(|()| wrong.begin("GET", STATUS, b""));
        let is_late = is_delayed(|| right.get(STATUS), 200);
        waiting.map(rest).contains(&String::new()) && !is_late
    });
}

#[test]
fn behind_a_balancer_wrong_keys_hold_one_slot_at_most() {
    let keys = Keys::default();
    keys.add("site", "");
    for (slots, expected) in [(4, 1), (1, 0)] {
        let daemon = Daemon::start(&format!("slots = {slots}"));
        let gateway = keyed(&daemon, &keys, "--lame-duck 5s");
        let wrong = use_up_mistakes(&gateway);
        eventually(&format!("{expected} of 3 jobs are delayed"), || {
            let post = || is_delayed(|| run(&wrong, "true"), 401);
            let delayed = std::thread::scope(|scope| {
                [(); 3].map(|()| scope.spawn(post)).map(|thread| thread.join().unwrap())
            });
            delayed.iter().filter(|&&it| it).count() == expected
        });
        assert!(is_delayed(|| wrong.get(STATUS), 401));
    }
}

#[test]
fn a_panic_ends_only_its_own_request() {
    let gateway = keyless(Daemon::shared(), "");
    let body = br#"{"argv": ["true"]}"#;
    let mut bystander = raw(&gateway, &gateway.http().head("POST", RUNS, body.len()));
    let limit_address_space = |bytes: &str| {
        let options = [format!("--pid={}", gateway.pid()), format!("--as={bytes}:")];
        execute(Command::new("prlimit").args(options)).exits(0);
    };
    // tokio panics if it can't start its first thread, and this leaves no room for a stack.
    let size = Process::find(gateway.pid()).unwrap().number("VmSize") * KIB;
    limit_address_space(&(size + 1024 * KIB).to_string());
    let failed = gateway.http().get(STATUS);
    limit_address_space("unlimited");
    refused(&failed, 500, "host_fault", "see its log");
    assert!(gateway.log().contains("panicked"));
    bystander.write_all(body).unwrap();
    succeeds(&Response::read(bystander));
    gateway.http().get(STATUS).json(200);
}
