use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;

use jaild_protocol::RefusalKind::{Busy, Host};
use jaild_protocol::client::{Cancel, Connection, Input};
use jaild_protocol::{Refusal, Verdict, frame};

use crate::peer::{Peer, assert_refused, request, run};

pub type Script<'a> = &'a (dyn Fn(Peer) + Sync);

fn serve<T>(scripts: &[Script], client: impl FnOnce(Connection) -> T) -> T {
    listening(scripts, |socket| client(Connection::connect(socket).unwrap()))
}

/// Serves one connection with each of `scripts`, and checks that the client makes no more.
pub fn listening<T>(scripts: &[Script], client: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let result = thread::scope(|scope| {
        scope.spawn(|| scripts.iter().for_each(|run| run(Peer(listener.accept().unwrap().0))));
        client(&path)
    });
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "the client connected once too often");
    result
}

fn draining(mut peer: Peer) {
    peer.job();
    let refusal = r#"{"error": {"kind": "busy", "message": "stopping", "restarting": true}}"#;
    peer.send(frame::REFUSAL, refusal);
}

pub fn dying(mut peer: Peer) {
    peer.job();
}

pub fn finishing(mut peer: Peer) {
    peer.job();
    peer.finish(Verdict::Ok);
}

fn echoing(mut peer: Peer) {
    assert!(peer.job().0.announce_start);
    peer.send(frame::STARTED, "");
    while let Some(input) = peer.read().filter(|input| !input.payload.is_empty()) {
        peer.send(frame::STDOUT, input.payload);
    }
    peer.finish(Verdict::Ok);
}

#[test]
fn a_job_that_did_not_start_is_submitted_again_with_all_its_input() {
    let (stream, mut writer) = UnixStream::pair().unwrap();
    writer.write_all(b"input").unwrap();
    drop(writer);
    for input in [Input::Stream(stream.as_fd()), Input::Bytes(b"input")] {
        let mut request = request();
        request.input = input;
        let scripts: [Script; 4] = [&draining, &dying, &draining, &echoing];
        let run = serve(&scripts, |mut connection| connection.capture(&request));
        assert_eq!(run.unwrap().stdout, b"input");
    }
}

#[test]
fn a_connection_that_was_closed_as_idle_is_opened_again() {
    serve(&[&finishing, &finishing], |mut connection| {
        connection.capture(&request()).unwrap();
        while connection.is_open() {
            thread::yield_now();
        }
        assert_eq!(connection.capture(&request()).unwrap().outcome.verdict, Verdict::Ok);
    });
}

#[test]
fn a_job_that_started_is_never_submitted_again() {
    for sign in [frame::STARTED, frame::STDOUT] {
        let script = |mut peer: Peer| {
            peer.job();
            peer.send(sign, "");
        };
        let run = serve(&[&script], |mut connection| connection.capture(&request()));
        assert_refused(run, Host, "closed the connection");
    }
}

#[test]
fn a_full_queue_is_told_at_once() {
    let full = |mut peer: Peer| {
        peer.job();
        peer.send(frame::REFUSAL, serde_json::to_vec(&Refusal::busy("full")).unwrap());
    };
    assert_refused(serve(&[&full], |mut connection| connection.capture(&request())), Busy, "full");
}

#[test]
fn a_job_that_keeps_losing_the_daemon_is_given_up() {
    let run = serve(&[&dying as Script; 6], |mut connection| connection.capture(&request()));
    assert_refused(run, Host, "closed the connection");
}

#[test]
fn a_cancel_ends_the_wait() {
    let cancel = Cancel::new().unwrap();
    let mut request = request();
    request.cancel = Some(&cancel);
    let cancelling = |mut peer: Peer| {
        peer.job();
        cancel.cancel();
    };
    let run = serve(&[&draining, &cancelling], |mut connection| connection.capture(&request));
    assert_eq!(run.unwrap().outcome.verdict, Verdict::Cancelled);
}

#[test]
fn a_private_engine_gets_no_second_try() {
    assert_refused(run(&request(), draining), Busy, "stopping");
}
