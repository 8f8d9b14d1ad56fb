//! One count of slots for each host, and one queue.

use std::io::{Read, Write};

use jaild_tests::*;

use crate::fleet::*;
use crate::jobe::{CodeRunner, PREFIX, RunResult};

#[test]
fn every_kind_of_job_waits_in_one_queue_and_questions_pass_it() {
    let fleet = Fleet::start(&[1]);
    let (http, host) = (fleet.http(), &fleet.hosts[0]);
    // A host needs a slot to list its languages, and then knows them for a minute.
    let lists = ["/v1/languages", &format!("{PREFIX}/languages")];
    let known = lists.map(|path| http.get(path).json(200));
    let mut running = fleet.socket("/v1/socket");
    submit(&mut running, ASLEEP);
    fleet.sleeper();
    std::thread::scope(|scope| {
        let (native, jobe) = (fleet.begin("echo native"), begin_jobe(&fleet));
        fleet.balancer.wait_for_stat("BACKEND", "qcur", "2");
        let fleet = &fleet;
        for route in ["/v1/socket", "/v1/pair"] {
            scope.spawn(move || drop(fleet.socket(route)));
        }
        fleet.balancer.wait_for_stat("BACKEND", "qcur", "4");

        for path in ["/healthz", "/metrics", "/"] {
            assert_eq!(http.get(path).status, 200, "{path}");
        }
        assert_eq!(lists.map(|path| http.get(path).json(200)), known);
        assert_eq!(http.get("/v1/status").json(200)["load"]["waiting"], 0);
        assert_eq!(CodeRunner::new(http).put("12345678", b"").status, 204);
        execute(fleet.jailctl(&fleet.balancer.url()).arg("status")).exits(0);
        assert_eq!(fleet.balancer.stat("BACKEND", "qcur"), "4");

        host.wake(1);
        assert_eq!(verdict(&mut running), "ok");
        drop(running);
        host.wake(1);
        assert_eq!(printed(native), "native\n");
        RunResult::of(&Response::read(jobe)).prints("woken\n");
    });
    assert_eq!(fleet.balancer.stat("host1", "smax"), "1");
}

#[test]
fn idle_and_slow_clients_hold_no_slot() {
    let fleet = Fleet::edited(&[1], &[], &["--socket-idle", "300ms"]);
    let mut kept = fleet.http().connect();
    kept.write_all(b"POST /v1/runs HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n").unwrap();
    kept.read_exact(&mut [0]).unwrap();
    let mut slow = fleet.http().connect();
    slow.write_all(b"POST /v1/runs HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{").unwrap();
    let _idle = fleet.socket("/v1/socket");
    assert_eq!(printed(fleet.begin("echo hi")), "hi\n");
}

#[test]
fn a_hang_up_cancels_a_running_job_and_a_waiting_one() {
    let fleet = Fleet::start(&[1]);
    let host = &fleet.hosts[0];
    let running = fleet.begin(ASLEEP);
    fleet.sleeper();
    let waiting = fleet.begin(ASLEEP);
    fleet.balancer.wait_for_stat("BACKEND", "qcur", "1");
    drop(waiting);
    fleet.balancer.wait_for_stat("BACKEND", "qcur", "0");
    drop(running);
    host.daemon.wait_for_load("running", 0);

    let mut socket = fleet.socket("/v1/socket");
    submit(&mut socket, ASLEEP);
    fleet.sleeper();
    drop(socket);
    host.daemon.wait_for_load("running", 0);
    assert_eq!(fleet.balancer.stat("host1", "stot"), "2");
}

/// The shipped limits would take a minute, and 5000 connections.
#[test]
fn a_wait_that_is_too_long_or_a_queue_that_is_full_gives_no_mark() {
    for edit in [("timeout queue 1m", "timeout queue 200ms"), ("queue ge 5000", "queue ge 1")] {
        let fleet = Fleet::edited(&[1], &[edit], &[]);
        let _running = fleet.begin(ASLEEP);
        fleet.sleeper();
        let _waiting = fleet.begin(ASLEEP);
        fleet.balancer.wait_for_stat("BACKEND", "qmax", "1");
        assert_turned_away(fleet.begin("true"), begin_jobe(&fleet));
    }
}

#[test]
fn https_carries_requests_and_websockets() {
    let fleet = Fleet::shared();
    let (url, certificate) = (fleet.balancer.secure_url(), fleet.balancer.certificate());
    let mut run = fleet.jailctl(&url);
    run.args(["run", "--", "echo", "hi"]);
    execute(&mut run).exits(71).complains("can't trust");
    execute(run.env("SSL_CERT_FILE", &certificate)).exits(0).prints("hi\n");
    let mut curl = std::process::Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--cacert", &certificate, &format!("{url}/healthz")]);
    execute(&mut curl).exits(0).prints("ready\n");
}
