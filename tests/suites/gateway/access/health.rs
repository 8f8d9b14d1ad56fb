//! `/healthz` and `/metrics`.

use std::process::Command;

use jaild_tests::execute;

use super::*;

/// Asks as HAProxy does.
fn check(gateway: &Gateway, method: &str) -> (u16, String) {
    let answer = Response::read(raw(gateway, &format!("{method} /healthz HTTP/1.0\r\n\r\n")));
    (answer.status, answer.text())
}

#[track_caller]
fn becomes(gateway: &Gateway, status: u16, text: &str) {
    eventually(text, || check(gateway, "GET") == (status, format!("{text}\n")));
}

#[test]
fn it_needs_no_key_and_no_host() {
    let keys = Keys::default();
    keys.add("site", "");
    let gateway = keyed(Daemon::shared(), &keys, "");
    for (method, text) in [("GET", "ready\n"), ("OPTIONS", "ready\n"), ("HEAD", "")] {
        assert_eq!(check(&gateway, method), (200, text.into()));
    }
}

#[test]
fn it_follows_the_daemon_through_a_restart() {
    let mut daemon = Daemon::start("slots = 1");
    let early = keyless(&daemon, "");
    let job = begin(&early.http(), "sleep 300; true");
    daemon.wait_for_load("running", 1);
    daemon.signal(Signal::TERM);
    becomes(&early, 503, "draining: the daemon is stopping");
    wake(&daemon);
    succeeds(&Response::read(job));
    daemon.wait();

    let late = keyless(&daemon, "");
    for gateway in [&early, &late] {
        becomes(gateway, 503, "broken: the daemon can't be reached");
    }
    assert_eq!(metric(&late.http(), "jaild_up"), Some(0.0));
    assert_eq!(run(&late.http(), "true").status, 503);
    assert_eq!(
        late.log().matches(&format!("can't reach jaild at '{}'", daemon.socket())).count(),
        1
    );
    daemon.restart();
    becomes(&late, 200, "ready");
}

#[test]
fn a_hung_daemon_is_broken_and_a_flood_of_checks_costs_one_thread() {
    let daemon = Daemon::start("slots = 1");
    let gateway = keyless(&daemon, "");
    let threads = || jaild_tests::Process::find(gateway.pid()).unwrap().number("Threads");
    let (supervisor, before) = (daemon.supervisor(), threads());
    supervisor.signal(Signal::STOP);
    let flood: Vec<_> = (0..100).map(|_| gateway.http().begin("GET", "/healthz", b"")).collect();
    let answers: Vec<_> = flood.into_iter().map(|stream| Response::read(stream).text()).collect();
    let added = threads() - before;
    supervisor.signal(Signal::CONT);
    assert!(answers.iter().all(|text| text.starts_with("broken: the daemon")), "{answers:?}");
    assert!(added <= 2, "{added} threads");
    becomes(&gateway, 200, "ready");
}

#[test]
fn a_daemon_that_builds_no_jails_is_broken_until_it_does() {
    let daemon = Daemon::start("slots = 1\nparked = 0");
    let gateway = keyless(&daemon, "");
    let pid = format!("--pid={}", daemon.builder().status("Pid")[0]);
    let allow = |most| execute(Command::new("prlimit").args([&pid, &format!("--nofile={most}:")]));
    allow(3).exits(0);
    eventually("a run fails", || run(&gateway.http(), "true").status == 500);
    becomes(&gateway, 503, "broken: the daemon can't run jobs");
    assert!(gateway.log().to_lowercase().contains("too many open files"));
    allow(1024).exits(0);
    becomes(&gateway, 200, "ready");
}

#[test]
fn metrics_count_requests_and_verdicts_under_fixed_labels() {
    let daemon = Daemon::start("slots = 3");
    let gateway = keyless(&daemon, "");
    let http = gateway.http();
    succeeds(&run(&http, "true"));
    run(&http, "false").json(200);
    for path in ["/ada", "/v1/ada", "/jobe/index.php/restapi/files/ada12345678"] {
        assert!(http.send("HEAD", path, b"").status >= 400);
    }
    for (name, value) in [
        (r#"jaild_verdicts_total{verdict="exit"}"#, 1.0),
        (r#"jaild_gateway_requests_total{route="/v1/runs",status="200"}"#, 2.0),
        (r#"jaild_gateway_request_seconds_count{route="/v1/runs"}"#, 2.0),
        ("jaild_slots", 3.0),
        ("jaild_gateway_ready", 1.0),
    ] {
        wait_for_metric(&http, name, value);
    }
    let text = http.get("/metrics").text();
    assert!(text.ends_with("# EOF\n") && !text.contains("ada"), "{text}");
}
