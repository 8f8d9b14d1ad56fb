use std::net::Shutdown;
use std::process::Command;
use std::time::Duration;

use jaild_tests::{MIB, Process, execute};

use super::*;

const CONNECTIONS: &str = "jaild_gateway_connections";
const BODY_BYTES: &str = "jaild_gateway_body_bytes";

/// The head of a POST, whose body is still to come.
fn announce(gateway: &Gateway, header: &str, length: usize) -> TcpStream {
    let head = "POST /v1/runs HTTP/1.1\r\nConnection: close";
    raw(gateway, &format!("{head}\r\n{header}Content-Length: {length}\r\n\r\n"))
}

/// A run of `true`, in this many bytes.
fn padded(length: usize) -> String {
    let run = r#"{"argv": ["true"]}"#;
    run.to_owned() + &" ".repeat(length - run.len())
}

#[test]
fn headers_are_limited_in_size_and_number() {
    let ask = |headers: String| {
        Response::read(raw(Gateway::shared(), &format!("GET /healthz HTTP/1.0\r\n{headers}\r\n")))
    };
    let long = |length| format!("Cookie: {}\r\n", "c".repeat(length));
    assert_eq!((ask(long(32_000)).status, ask(long(33_000)).status), (200, 431));
    let many = |count| "A: b\r\n".repeat(count);
    assert_eq!((ask(many(100)).status, ask(many(101)).status), (200, 431));
}

#[test]
fn a_body_that_is_too_large_gets_its_answer_however_it_is_sent() {
    let gateway = keyless(Daemon::shared(), "--max-body 4K");
    let send = |length| gateway.http().send("POST", RUNS, padded(length).as_bytes());
    let chunked = |length| {
        let head = "POST /v1/runs HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked";
        Response::read(raw(
            &gateway,
            &format!("{head}\r\n\r\n{length:x}\r\n{}\r\n0\r\n\r\n", padded(length)),
        ))
    };
    succeeds(&send(4096));
    succeeds(&chunked(4096));
    let unsent = Response::read(announce(&gateway, "Expect: 100-continue\r\n", 1 << 40));
    for answer in [send(4097), send(24 << 20), chunked(4097), unsent] {
        refused(&answer, 413, "too_large", "larger than 4 KB");
    }
}

#[test]
fn slow_callers_are_cut_off_but_a_slow_job_is_not() {
    let options = "--header-timeout 500ms --idle-timeout 700ms --stall-timeout 500ms";
    let gateway = keyless(Daemon::shared(), options);
    let job = begin(&gateway.http(), "sleep 1");
    let idle = raw(&gateway, "GET /healthz HTTP/1.1\r\n\r\n");
    let mut dripping = announce(&gateway, "", 1000);
    dripping.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    while dripping.peek(&mut [0]).is_err() {
        dripping.write_all(b" ").unwrap();
    }
    refused(&Response::read(dripping), 408, "too_slow", "16 KB a second");
    assert!(rest(idle).ends_with("ready\n"));
    succeeds(&Response::read(job));

    let gateway = keyless(Daemon::shared(), "--header-timeout 100ms --idle-timeout 1h");
    for stream in [raw(&gateway, ""), raw(&gateway, "GET /healthz HTTP/1.1\r\n")] {
        assert_eq!(rest(stream), "");
    }
}

#[test]
fn a_caller_that_never_reads_its_answer_is_dropped() {
    let gateway = keyless(Daemon::shared(), "--stall-timeout 500ms");
    let script = "head -c 9000000 /dev/zero | tr '\\0' x";
    let job = json!({"argv": ["sh", "-c", script], "limits": {"output": 16 * MIB}}).to_string();
    let deaf = gateway.http().begin("POST", RUNS, job.as_bytes());
    deaf.peek(&mut [0]).unwrap();
    wait_for_metric(&gateway.http(), CONNECTIONS, 1.0);
    let cut = Response::read(deaf);
    assert!(cut.status == 200 && cut.body.len() < 9_000_000, "{} bytes", cut.body.len());
}

#[test]
fn one_key_can_not_take_all_the_memory_for_bodies() {
    let keys = Keys::default();
    let (greedy, other) = (keys.add("greedy", ""), keys.add("other", ""));
    let gateway = keyed(Daemon::shared(), &keys, "--max-body 4K --body-memory 16K");
    let held = [(); 2].map(|()| announce(&gateway, &format!("X-API-KEY: {greedy}\r\n"), 4096));
    let (greedy, other) = (with_key(&gateway, &greedy), with_key(&gateway, &other));
    wait_for_metric(&other, BODY_BYTES, 8192.0);
    refused(&run(&greedy, "true"), 503, "busy", "memory for bodies");
    succeeds(&other.send("POST", RUNS, padded(4096).as_bytes()));
    drop(held);
    wait_for_metric(&other, BODY_BYTES, 0.0);
    succeeds(&run(&greedy, "true"));
}

#[test]
fn connections_without_a_key_give_way_and_a_running_job_does_not() {
    let (daemon, keys) = (Daemon::start("slots = 2"), Keys::default());
    let key = keys.add("site", "");
    let gateway =
        keyed(&daemon, &keys, "--max-connections 4 --header-timeout 1h --idle-timeout 1h");
    let http = with_key(&gateway, &key);
    let job = begin(&http, "sleep 300; true");
    daemon.wait_for_load("running", 1);
    let mut strangers =
        ["", "GET /healthz HTTP/1.1\r\n\r\n", "GET /"].map(|sent| raw(&gateway, sent));
    assert_eq!(metric(&http, CONNECTIONS), Some(4.0));
    assert_eq!(strangers[0].read(&mut [0]).unwrap(), 0);
    assert!(gateway.log().contains("all 4 connections are in use"));
    wake(&daemon);
    succeeds(&Response::read(job));
}

#[test]
fn running_out_of_descriptors_does_not_end_it() {
    let gateway = keyless(Daemon::shared(), "");
    let pid = format!("--pid={}", gateway.pid());
    let allow = |most| execute(Command::new("prlimit").args([&pid, &format!("--nofile={most}:")]));
    allow(3).exits(0);
    let waiting = gateway.http().begin("GET", STATUS, b"");
    eventually("accept fails", || gateway.log().contains("Too many open files"));
    allow(256).exits(0);
    Response::read(waiting).json(200);
}

#[test]
fn a_thousand_requests_wait_in_little_memory_and_leave_with_their_callers() {
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let all = rustix::process::Rlimit { current: most, maximum: most };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, all).unwrap();
    let daemon = Daemon::start("slots = 1");
    let gateway = keyless(&daemon, "");
    let http = gateway.http();
    let callers: Vec<_> = (0..1002).map(|_| begin(&http, "sleep 300")).collect();
    wait_for_metric(&http, "jaild_gateway_waiting", 1000.0);
    let peak = Process::find(gateway.pid()).unwrap().number("VmHWM");
    assert!(peak < 100 * 1024, "{peak} KB");
    daemon.wait_for_load("running", 1);
    callers.into_iter().rev().for_each(drop);
    wait_for_metric(
        &http,
        r#"jaild_gateway_requests_total{route="/v1/runs",status="499"}"#,
        1002.0,
    );
    daemon.wait_for_load("waiting", 0);
    daemon.wait_for_load("running", 0);
}

#[test]
fn a_half_close_is_a_hang_up_only_for_a_run() {
    let gateway = Gateway::shared();
    let question = gateway.http().begin("GET", STATUS, b"");
    question.shutdown(Shutdown::Write).unwrap();
    Response::read(question).json(200);
    let job = begin(&gateway.http(), "sleep 300");
    job.shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest(job), "");
}
