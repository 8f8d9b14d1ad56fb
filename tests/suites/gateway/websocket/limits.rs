//! The handshake, the limits, and stopping.

use jaild_tests::{Daemon, Gateway, KIB, MIB, Process, Signal, eventually, json};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::client::{Socket, host, shell, with};

fn keyless(options: &[&str]) -> Gateway {
    Gateway::start(Daemon::shared(), &[&["--no-keys"], options].concat())
}

#[test]
fn the_handshake_names_the_host_and_its_slots() {
    let offered = [("sec-websocket-protocol", "other, jaild.v1")];
    let first = Socket::try_open(Gateway::shared(), "socket", &offered).unwrap().headers;
    assert_eq!(first["sec-websocket-protocol"], "jaild.v1");
    assert_eq!(first["jaild-slots"], "64");
    assert_eq!(first["jaild-host"], Socket::open(Gateway::shared()).headers["jaild-host"]);
    assert_ne!(first["jaild-host"], Socket::open(&keyless(&[])).headers["jaild-host"]);
    let plain = Gateway::shared().http().get("/v1/socket").json(426);
    assert_eq!(plain["error"]["code"], "upgrade_required");
}

#[test]
fn an_idle_socket_is_closed_and_one_with_a_job_is_not() {
    let gateway = keyless(&["--socket-idle", "1s"]);
    let mut busy = Socket::open(&gateway);
    busy.submit(with(shell("echo up; cat"), "stdin", true)).expect('O', "up\n");
    assert_eq!(Socket::open(&gateway).write(b"J\0").close_code(), 1000);
    busy.send('I', "").reply().ok();
}

#[test]
fn a_client_that_never_reads_is_dropped_with_its_job() {
    let (gateway, daemon) = host("slots = 1", &["--stall-timeout", "500ms"]);
    let limits = json!({"output": 64 * MIB, "wall_ms": 600_000});
    let flood = with(shell("head -c 30M /dev/zero; sleep 600"), "limits", limits);
    for (letter, job) in [('J', with(flood.clone(), "v", 1)), ('P', flood)] {
        let mut socket = Socket::open(&gateway);
        assert_ne!(socket.send(letter, job.to_string()).receive().0, 'X');
        daemon.wait_for_load("running", 0);
    }
}

#[test]
fn a_key_has_only_so_many_sockets() {
    let gateway = keyless(&["--max-sockets", "2"]);
    let pair = Socket::try_open(&gateway, "pair", &[]).unwrap();
    assert_eq!(Socket::try_open(&gateway, "socket", &[]).err(), Some((429, true)));
    drop(pair);
    eventually("there is room", || Socket::try_open(&gateway, "socket", &[]).is_ok());
}

#[test]
fn a_thousand_waiting_sockets_take_little_memory() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let (gateway, daemon) = host("slots = 1", &[]);
    let resident = || Process::find(gateway.pid()).unwrap().number("RssAnon") * KIB;
    let mut holder = Socket::open(&gateway);
    holder.submit(shell("echo up; sleep 600")).expect('O', "up\n");
    let before = resident();
    let mut sockets: Vec<_> = (0..1000).map(|_| Socket::open(&gateway)).collect();
    let idle = resident() - before;
    for socket in &mut sockets {
        socket.submit(shell("true"));
    }
    daemon.wait_for_load("waiting", 1000);
    let waiting = resident().saturating_sub(before);
    println!("idle: {} KB, waiting: {} KB", idle / KIB, waiting / KIB);
    assert!(idle < 40 * MIB && waiting < 60 * MIB);
    drop(sockets);
    daemon.wait_for_load("waiting", 0);
}

#[test]
fn a_stopping_gateway_finishes_jobs_and_takes_no_more() {
    let gateway = keyless(&[]);
    let [mut busy, mut idle] = [(); 2].map(|()| Socket::open(&gateway));
    busy.submit(with(shell("echo up; cat"), "stdin", true)).expect('O', "up\n");
    gateway.signal(Signal::TERM);
    assert_eq!(idle.close_code(), 1001);
    assert_eq!(Socket::try_open(&gateway, "socket", &[]).err(), Some((503, true)));
    busy.send('I', "done").send('I', "").submit(shell("true"));
    busy.reply().ok().prints("done");
    busy.reply().refused("busy").has("error.restarting", true);
    assert_eq!(busy.close_code(), 1001);
    gateway.wait().exits(0);
}

#[test]
fn a_draining_daemon_turns_handshakes_and_jobs_away() {
    let (gateway, daemon) = host("slots = 1", &[]);
    let [mut busy, mut idle] = [(); 2].map(|()| Socket::open(&gateway));
    busy.submit(with(shell("echo up; cat"), "stdin", true)).expect('O', "up\n");
    daemon.signal(Signal::TERM);
    eventually("handshakes are refused", || {
        Socket::try_open(&gateway, "socket", &[]).err() == Some((503, true))
    });
    idle.run(shell("true")).refused("busy").has("error.restarting", true);
    busy.send('I', "").reply().ok();
}
