//! The socket protocol, carried.

use std::io::Write;

use jaild_tests::{Gateway, MIB, Signal, frame, job_frame, json};
use tungstenite::Message;

use super::client::{Socket, host, shell, with};

#[test]
fn input_and_output_are_live_and_the_socket_takes_job_after_job() {
    let mut socket = Socket::open(Gateway::shared());
    socket.submit(with(shell("echo who; read a; echo $a >&2; cat"), "stdin", true));
    socket.expect('O', "who\n").send('I', "Ada\n").expect('E', "Ada\n");
    socket.send('I', "").reply().ok();
    socket.send('I', "late").send('K', "");
    socket.submit(shell("echo up; sleep 600")).expect('O', "up\n");
    socket.send('K', "").reply().verdict("cancelled");
    socket.run(json!({"argv": []})).refused("request").says("no command");
    socket.run(shell("echo again")).ok().prints("again\n");
}

#[test]
fn frames_may_be_split_and_joined_anywhere() {
    let job = with(shell("cat a -"), "files", json!([{"name": "a", "size": 5}]));
    let job = job_frame(with(job, "stdin", true));
    let once = [job, frame('F', "file "), frame('I', "input"), frame('I', "")].concat();
    let twice = [&once[..], &frame('Q', "{}"), &once].concat();
    let (mut socket, mut random) = (Socket::open(Gateway::shared()), fastrand::Rng::with_seed(1));
    for longest in [1, 4, 7, 60, 10_000] {
        let mut rest = &twice[..];
        while !rest.is_empty() {
            let (message, after) = rest.split_at(random.usize(..=longest).min(rest.len()));
            socket.write(message);
            rest = after;
        }
        socket.reply().ok().prints("file input");
        assert_eq!(socket.json('Q')["v"], 1);
        socket.reply().ok().prints("file input");
    }
}

/// A WebSocket frame of up to 125 bytes. `first` holds the FIN bit and the opcode.
fn fragment(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 3, 4];
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first, 0x80 | payload.len() as u8].into_iter().chain(mask).chain(masked).collect()
}

#[test]
fn a_message_may_come_in_fragments_with_a_ping_between_them() {
    let job = job_frame(shell("echo whole"));
    for (route, side) in [("socket", &[][..]), ("pair", &[0])] {
        let mut socket = Socket::try_open(Gateway::shared(), route, &[]).unwrap();
        let start =
            [fragment(2, b""), fragment(0, side), fragment(0, &job[..7]), fragment(0x89, b"hi")];
        socket.inner.get_mut().write_all(&start.concat()).unwrap();
        assert_eq!(socket.inner.read().unwrap(), Message::Pong("hi".into()));
        socket.inner.get_mut().write_all(&fragment(0x80, &job[7..])).unwrap();
        socket.reply().ok().prints("whole\n");
    }
}

#[test]
fn what_rfc_6455_forbids_gets_a_close() {
    let megabyte =
        [&[0xff, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0][..], &frame('I', vec![0; (1 << 20) - 5])]
            .concat();
    for (bytes, reason) in [
        (b"\x82\x01K".to_vec(), "unmasked"),
        (fragment(0xc2, b"K"), "extension"),
        (fragment(0x83, b""), "opcode"),
        (fragment(0x80, b"K"), "CONTINUE"),
        ([fragment(2, b"K"), fragment(0x82, b"")].concat(), "BINARY"),
        (fragment(9, b""), "PING"),
        (b"\x89\xfe\0\x7e\0\0\0\0".to_vec(), "PING"),
        ([&b"\x82"[..], &[0xff; 13]].concat(), "too long"),
        ([&[2][..], &megabyte, &[0], &megabyte, &fragment(0x80, b"K")].concat(), "too long"),
    ] {
        let mut socket = Socket::open(Gateway::shared());
        socket.inner.get_mut().write_all(&bytes).unwrap();
        socket.reply().refused("request").says(reason);
        assert_eq!(socket.close_code(), 1008);
    }
}

#[test]
fn a_client_may_write_everything_before_it_reads() {
    let job = json!({"argv": ["cat"], "stdin": true, "limits": {"output": 32 * MIB}});
    let piece: Vec<_> = (0..MIB).map(|at| (at % 251) as u8).collect();
    let mut socket = Socket::open(Gateway::shared());
    socket.submit(job);
    for _ in 0..12 {
        socket.send('I', &piece);
    }
    assert!(socket.send('I', "").reply().stdout == piece.repeat(12));
}

#[test]
fn files_come_back() {
    let mut socket = Socket::open(Gateway::shared());
    let job = with(shell("printf made >out"), "collect", json!(["out"]));
    assert_eq!(socket.submit(job).json('N')["name"], "out");
    socket.expect('F', "made").reply().ok();
}

#[test]
fn what_is_no_frame_gets_its_reason_and_a_close() {
    for (message, reason) in [
        (Message::text("{}"), "binary messages"),
        (Message::binary(&b"{}"[..]), "one ASCII letter"),
        (Message::binary(frame('Z', "")), "'Z' is unknown"),
        (Message::binary(&b"I\0\x10\0\x01"[..]), "over the limit"),
        (Message::binary(vec![b'I'; 2 * MIB as usize + 1]), "at most 2 MB"),
    ] {
        let mut socket = Socket::open(Gateway::shared());
        // The gateway may hang up on the rest of a long message.
        socket.inner.send(message).unwrap_or_default();
        socket.reply().refused("request").says(reason);
        assert_eq!(socket.close_code(), 1008);
    }
}

#[test]
fn hanging_up_kills_the_job_even_behind_unread_input() {
    let (gateway, daemon) = host("slots = 1", &[]);
    let sleeper = with(shell("echo up; sleep 600"), "stdin", true);
    for letter in ['J', 'P'] {
        for is_stuck in [false, true] {
            let mut socket = Socket::open(&gateway);
            match letter {
                'J' => socket.submit(sleeper.clone()),
                _ => {
                    let run = json!({"argv": sleeper["argv"], "limits": {"wall_ms": 600_000}});
                    socket.send('P', run.to_string()).expect('S', "")
                }
            };
            socket.expect('O', "up\n");
            daemon.wait_for_load("running", 1);
            if is_stuck {
                assert!(socket.flood() < 64);
                drop(socket);
            } else {
                socket.inner.close(None).unwrap();
                assert!(socket.inner.read().unwrap().is_close());
            }
            daemon.wait_for_load("running", 0);
        }
    }
}

#[test]
fn a_lost_daemon_is_the_hosts_fault_and_its_successor_serves_the_socket() {
    let (gateway, mut daemon) = host("slots = 1", &[]);
    let [mut busy, mut idle] = [(); 2].map(|()| Socket::open(&gateway));
    idle.run(shell("true")).ok();
    busy.submit(shell("echo up; sleep 600")).expect('O', "up\n");
    daemon.supervisor().signal(Signal::KILL);
    busy.reply().refused("host").says("lost jaild");
    daemon.signal(Signal::TERM);
    daemon.wait();
    busy.run(shell("true")).refused("host");
    jaild_tests::eventually("handshakes are refused", || {
        Socket::try_open(&gateway, "socket", &[]).err() == Some((503, true))
    });
    daemon.restart();
    idle.run(shell("true")).ok();
}
