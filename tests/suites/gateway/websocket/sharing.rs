//! What one key's WebSockets can't take from the others, and what a gateway's only key still gets.

use jaild_tests::{Daemon, Gateway, KIB, Keys, MIB, Process, Value, eventually, frame, json};
use tungstenite::Message;

use super::client::{Socket, shell, with};

fn keyed<const N: usize>(daemon: &Daemon, options: &[&str]) -> (Gateway, [String; N]) {
    let file = Keys::default();
    let keys = std::array::from_fn(|index| file.add(&format!("key{index}"), ""));
    (Gateway::start(daemon, &[&["--keys", &file.path()], options].concat()), keys)
}

fn upload(size: u64) -> Value {
    with(shell("true"), "files", json!([{"name": "a", "size": size}]))
}

/// Prints 30 MB, which is more than the sockets on its way can buffer.
fn flood() -> Value {
    with(shell("head -c 30M /dev/zero"), "limits", json!({"output": 32 * MIB}))
}

fn spool_used(daemon: &Daemon) -> u64 {
    daemon.status()["load"]["spool_used"].as_u64().unwrap()
}

fn peak_memory(gateway: &Gateway) -> u64 {
    Process::find(gateway.pid()).unwrap().number("VmHWM") * KIB
}

#[test]
fn two_keys_leave_some_of_the_daemons_connections_to_a_third() {
    let daemon = Daemon::start("connections = 16\nslots = 1");
    let (gateway, keys) = keyed::<3>(&daemon, &["--max-sockets", "8"]);
    let fill = |key: &str| -> Vec<_> {
        let open = || Socket::try_open(&gateway, "socket", &[("x-api-key", key)]).ok();
        let mut sockets: Vec<_> = std::iter::from_fn(open).take(20).collect();
        for socket in &mut sockets {
            socket.submit(upload(1));
        }
        sockets
    };
    let held = [fill(&keys[0]), fill(&keys[1])];
    assert_eq!(held.each_ref().map(Vec::len), [8, 4]);
    Socket::with_key(&gateway, &keys[2]).run(shell("true")).ok();
}

#[test]
fn a_key_that_fills_the_daemons_queue_leaves_several_places_to_the_others() {
    let daemon = Daemon::start("slots = 1\nqueue = 32");
    let (gateway, keys) = keyed::<3>(&daemon, &[]);
    let sleeper = with(shell("echo up; sleep 600"), "limits", json!({"wall_ms": 600_000}));
    let submit = |key: &str| {
        let mut socket = Socket::with_key(&gateway, key);
        socket.submit(sleeper.clone());
        socket
    };
    let mut held = vec![submit(&keys[0])];
    held[0].expect('O', "up\n");
    // The queue grows by 4, and each key gets half of what is left of that.
    for (key, places) in keys.iter().zip([32, 2, 1]) {
        held.extend((0..places).map(|_| submit(key)));
        daemon.wait_for_load("waiting", held.len() as u64 - 1);
        submit(key).reply().refused("busy").has("error.code", "queue_full");
    }
}

#[test]
fn uploads_take_half_of_the_spool_unless_theirs_is_the_only_key() {
    let daemon = Daemon::start("spool = '8M'");
    let piece = vec![0; MIB as usize];
    let send = |socket: &mut Socket, announced, sent| {
        socket.submit(upload(announced));
        for _ in 0..sent {
            socket.send('F', &piece);
        }
    };
    let (gateway, [greedy, other]) = keyed(&daemon, &[]);
    let [mut held, mut more] = [(); 2].map(|()| Socket::with_key(&gateway, &greedy));
    send(&mut held, 3 * MIB + 1, 3);
    eventually("the upload is spooled", || spool_used(&daemon) >= 3 * MIB);
    send(&mut more, 2 * MIB, 2);
    more.reply().refused("busy").has("error.code", "spool_full").says("its share");
    send(&mut more, 5 * MIB, 0);
    more.reply().refused("request").has("error.code", "too_large");
    let body = with(shell("true"), "stdin", "x".repeat(2 * MIB as usize));
    let post = |key| gateway.http().header("X-API-KEY", key).post("/v1/runs", &body).status;
    assert_eq!([post(&greedy), post(&other)], [503, 200]);
    held.send('F', "x").reply().ok();
    assert_eq!(post(&greedy), 200);

    let (gateway, [only]) = keyed(&daemon, &[]);
    let mut socket = Socket::with_key(&gateway, &only);
    send(&mut socket, 7 * MIB, 7);
    socket.reply().ok();
}

#[test]
fn results_that_are_left_unread_do_not_keep_the_spool_from_other_keys() {
    let daemon = Daemon::start("spool = '8M'");
    let (gateway, [greedy, other]) = keyed(&daemon, &["--stall-timeout", "1h"]);
    for (letter, job) in [('J', with(flood(), "v", 1)), ('P', flood())] {
        let mut unread = Socket::with_key(&gateway, &greedy);
        unread.send(letter, job.to_string());
        eventually("the result overdraws the spool", || spool_used(&daemon) > 8 * MIB);
        eventually("the result is dropped", || spool_used(&daemon) == 0);
        Socket::with_key(&gateway, &other).run(shell("true")).ok();
        unread.reply().refused("busy").has("error.code", "spool_full").says("unread results");
    }
}

#[test]
fn a_slow_reader_keeps_a_result_that_is_within_its_share() {
    let (small, large) = (Daemon::start("spool = '8M'"), Daemon::start("spool = '128M'"));
    let (alone, [only]) = keyed(&small, &[]);
    let (shared, [first, _]) = keyed(&large, &[]);
    let mut sockets = [Socket::with_key(&alone, &only), Socket::with_key(&shared, &first)];
    for (socket, daemon) in sockets.iter_mut().zip([&small, &large]) {
        socket.submit(flood());
        eventually("the result waits", || spool_used(daemon) > 8 * MIB);
    }
    // The gateway checks once a second, with a status that may be a second old.
    std::thread::sleep(std::time::Duration::from_secs(3));
    for socket in &mut sockets {
        assert_eq!(socket.reply().ok().stdout.len() as u64, 30 * MIB);
    }
}

#[test]
fn live_runs_that_are_left_unread_do_not_keep_every_turn() {
    let daemon = Daemon::start("slots = 1");
    let (gateway, [greedy, other]) = keyed(&daemon, &["--stall-timeout", "1h"]);
    // One slot gives two turns.
    let mut unread = [(); 2].map(|()| Socket::with_key(&gateway, &greedy));
    for socket in &mut unread {
        socket.send('P', flood().to_string()).expect('S', "");
    }
    let http = gateway.http().header("X-API-KEY", &other);
    assert_eq!(http.post("/v1/runs", &shell("true")).json(200)["verdict"], "ok");
    let is_refused = unread.map(|mut socket| socket.reply().result["error"]["code"] == "busy");
    assert_eq!(is_refused.iter().filter(|&&it| it).count(), 1);
}

#[test]
fn a_socket_takes_little_memory_however_large_its_messages_and_frames() {
    const SOCKETS: u64 = 64;
    let daemon = Daemon::start("slots = 64\nmemory = '8G'");
    let (gateway, [key]) = keyed(&daemon, &["--stall-timeout", "1h"]);
    Socket::with_key(&gateway, &key).run(shell("true")).ok();
    let before = peak_memory(&gateway);
    // It fills every buffer on the way out, and reads no input.
    let job = with(shell("head -c 8M /dev/zero; sleep 600"), "stdin", true);
    let job =
        with(job, "limits", json!({"output": 8 * MIB, "memory": 16 * MIB, "wall_ms": 600_000}));
    let input = frame('I', vec![0; MIB as usize - 5]).repeat(2);
    let mut sockets: Vec<_> = (0..SOCKETS).map(|_| Socket::with_key(&gateway, &key)).collect();
    std::thread::scope(|scope| {
        for socket in &mut sockets {
            scope.spawn(|| socket.submit(job.clone()).flood_with(Message::binary(input.clone())));
        }
    });
    daemon.wait_for_load("running", SOCKETS);
    eventually("all output is written", || {
        daemon.builder().tree_named("sleep").len() as u64 == SOCKETS
    });
    let each = (peak_memory(&gateway) - before) / SOCKETS;
    println!("{} KB for each socket", each / KIB);
    assert!(each < 320 * KIB, "{} KB for each socket", each / KIB);
}

#[test]
fn large_frames_take_half_of_their_memory_unless_theirs_is_the_only_key() {
    let begin = |gateway: &Gateway, key: &str| {
        let mut socket = Socket::with_key(gateway, key);
        // The header of a job of 1 MB. The Pong shows that it has been read.
        socket.write(b"J\0\x10\0\0").inner.send(Message::Ping("".into())).unwrap();
        assert!(socket.inner.read().unwrap().is_pong());
        socket
    };
    let large = with(shell("true"), "env", json!({"A": "a".repeat(100_000)}));
    let (gateway, [greedy, other]) = keyed(Daemon::shared(), &[]);
    let _held: Vec<_> = (0..128).map(|_| begin(&gateway, &greedy)).collect();
    let mut socket = Socket::with_key(&gateway, &greedy);
    socket.run(shell("true")).ok();
    socket.run(large.clone()).refused("busy").says("its share of the gateway's memory");
    Socket::with_key(&gateway, &other).run(large.clone()).ok();

    let (gateway, [only]) = keyed(Daemon::shared(), &[]);
    let _held: Vec<_> = (0..128).map(|_| begin(&gateway, &only)).collect();
    Socket::with_key(&gateway, &only).run(large).ok();
}
