//! SIGTERM, and the proxy that `docs/gateway.md` sets up.

use std::os::unix::net::UnixStream;
use std::process::Command;

use jaild_tests::{Background, Folder, execute, under};

use super::*;

fn stop(gateway: &Gateway) {
    signal(gateway, Signal::TERM, "draining");
}

#[test]
fn running_and_waiting_requests_finish_and_new_ones_are_refused() {
    let daemon = Daemon::start("slots = 1");
    let gateway = keyless(&daemon, "");
    let http = gateway.http();
    let mut jobs = vec![begin(&http, "sleep 300; true")];
    daemon.wait_for_load("running", 1);
    jobs.extend([(); 3].map(|()| begin(&http, "true")));
    wait_for_metric(&http, "jaild_gateway_waiting", 2.0);
    stop(&gateway);
    let health = http.get("/healthz");
    assert_eq!((health.status, &*health.text()), (503, "draining: the gateway is stopping\n"));
    eventually("it takes no more", || http.get(STATUS).status == 503);
    refused(&run(&http, "true"), 503, "busy", "the gateway is stopping");
    wake(&daemon);
    for job in jobs {
        succeeds(&Response::read(job));
    }
    gateway.wait().exits(0);
}

#[test]
fn idle_connections_are_not_waited_for() {
    let gateway = keyless(Daemon::shared(), "--header-timeout 1h --idle-timeout 1h");
    let idle = ["", "GET /v1", "GET /healthz HTTP/1.1\r\n\r\n"].map(|sent| raw(&gateway, sent));
    idle[2].peek(&mut [0]).unwrap();
    gateway.signal(Signal::TERM);
    gateway.wait().exits(0);
}

#[test]
fn a_lame_duck_still_runs_jobs_until_a_second_signal() {
    let daemon = Daemon::start("slots = 1");
    let gateway = keyless(&daemon, "--lame-duck 1h");
    stop(&gateway);
    assert_eq!(gateway.http().get("/healthz").status, 503);
    succeeds(&run(&gateway.http(), "true"));
    let _job = begin(&gateway.http(), "sleep 300");
    daemon.wait_for_load("running", 1);
    gateway.signal(Signal::INT);
    gateway.wait().exits(71).complains("a second signal");
    daemon.wait_for_load("running", 0);
}

#[test]
fn the_wait_has_a_limit() {
    let gateway = keyless(Daemon::shared(), "--drain-timeout 100ms");
    let _job = begin(&gateway.http(), "sleep 300");
    wait_for_metric(&gateway.http(), "jaild_gateway_admitted", 1.0);
    stop(&gateway);
    gateway.wait().exits(71).complains("raise --drain-timeout");
}

#[test]
fn the_documented_proxy_carries_tls_and_notices_a_drain() {
    let keys = Keys::default();
    let key = format!("Authorization: Bearer {}", keys.add("site", ""));
    let gateway = keyed(Daemon::shared(), &keys, "--lame-duck 1h");
    let folder = Folder::made_by(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out cert \
         && cat cert key > site.pem",
    );
    let page = include_str!("../../../../docs/gateway.md");
    let block = page.split("```").find(|part| part.starts_with("haproxy ")).unwrap();
    let config = block.split_once('\n').unwrap().1;
    let socket = folder.path("tls.sock");
    let config = (config.replace(":443", &socket).replace("127.0.0.1:4000", gateway.address()))
        .replace("/etc/haproxy/jaild.pem", &folder.path("site.pem"));
    let mut haproxy = under(&["setpriv", "--pdeathsig", "KILL"], "haproxy");
    let _haproxy = Background::start(haproxy.args(["-db", "-f", &folder.write("cfg", config)]));
    eventually("HAProxy listens", || UnixStream::connect(&socket).is_ok());
    let call = || {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--unix-socket", &socket, "-H", &key]);
        curl.args(["--cacert", &folder.path("cert"), "--json", r#"{"argv": ["echo", "hi"]}"#]);
        execute(curl.arg("https://localhost/v1/runs")).exits(0).out()
    };
    assert!(call().contains(r#""hi\n""#));
    stop(&gateway);
    eventually("HAProxy takes it out", || call().contains("No server is available"));
}
