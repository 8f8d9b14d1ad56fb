//! Two sides on one socket.

use jaild_tests::{Gateway, MIB, job_frame, json};
use tungstenite::Message;

use super::client::{CLOSED, Socket, host, shell, with};

fn open(gateway: &Gateway) -> Socket {
    Socket::try_open(gateway, "pair", &[]).unwrap()
}

#[test]
fn a_pair_talks_though_one_sides_upload_pauses_inside_a_frame() {
    let (gateway, _daemon) = host("slots = 1", &[]);
    let mut socket = open(&gateway);
    let asker = with(shell("wc -c <big; read a; echo $a >&2"), "pair", "p");
    socket.side(0).submit(with(asker, "files", json!([{"name": "big", "size": 8 * MIB}])));
    socket.write(b"F\0\x10\0\0half");
    socket.side(1).run(shell("echo alone")).ok().prints("alone\n");
    socket.submit(with(shell("read n; echo $((n + 1))"), "pair", "p"));
    let piece = vec![0; MIB as usize];
    socket.side(0).write(&piece[4..]);
    for _ in 1..8 {
        socket.send('F', &piece);
    }
    socket.reply().ok().complains("8388609");
    socket.side(1).reply().ok();
}

#[test]
fn nothing_that_a_side_leaves_unread_holds_up_the_other() {
    let sleeper = job_frame(shell("sleep 600"));
    let reader = job_frame(with(shell("sleep 600"), "stdin", true));
    for (first, reason) in [(reader, "no streamed input"), (sleeper.repeat(2), "wait for R or X")] {
        let mut socket = open(Gateway::shared());
        socket.side(0).write(&first);
        for _ in 0..12 {
            socket.send('I', vec![0; MIB as usize]);
        }
        socket.side(1).run(shell("echo free")).ok().prints("free\n");
        socket.side(0).reply().refused("request").says(reason);
    }
}

#[test]
fn a_sides_byte_alone_closes_it_and_kills_its_job() {
    let (gateway, daemon) = host("slots = 2", &[]);
    let mut socket = open(&gateway);
    for side in [0, 1] {
        socket.side(side).submit(shell("echo up; sleep 600")).expect('O', "up\n");
    }
    socket.side(0).write(b"").expect(CLOSED, "").submit(shell("echo dropped"));
    daemon.wait_for_load("running", 1);
    socket.side(1).send('K', "").reply().verdict("cancelled");
    assert_eq!(socket.write(b"").expect(CLOSED, "").close_code(), 1000);
}

#[test]
fn a_message_must_name_a_side() {
    let mut socket = open(Gateway::shared());
    socket.inner.send(Message::binary(job_frame(shell("true")))).unwrap();
    for side in [0, 1] {
        socket.side(side).reply().refused("request").says("the byte 0 or 1");
        socket.expect(CLOSED, "");
    }
    assert_eq!(socket.close_code(), 1008);
}
