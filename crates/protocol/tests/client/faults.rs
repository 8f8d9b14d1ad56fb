use std::io::Write;
use std::time::Duration;
use std::{fs, thread};

use jaild_protocol::RefusalKind::{Busy, Host, Request};
use jaild_protocol::client::{Area, Channel, Input, Sink};
use jaild_protocol::{Refusal, Verdict, frame};
use serde_json::json;

use crate::peer::{Peer, assert_refused, converse, eight_megabytes, request, run};

#[test]
fn the_refusal_is_read_after_a_write_fails() {
    let bytes = eight_megabytes();
    let mut request = request();
    request.input = Input::SeekableBytes(&bytes);
    let peer = |mut peer: Peer| {
        peer.read();
        peer.send(frame::REFUSAL, serde_json::to_vec(&Refusal::busy("full")).unwrap());
    };
    assert_refused(run(&request, peer), Busy, "full");
}

#[test]
fn a_lost_or_garbled_daemon_is_the_hosts_fault() {
    for (last_bytes, words) in [
        (&b""[..], "closed the connection"),
        (b"R\0\0\0\x09{", "closed the connection"),
        (b"R\0\0\0\x02{}", "unreadable R frame"),
        (b"220 hello", "no frame"),
        (b"F\0\0\0\x01x", "more of a file"),
    ] {
        let peer = |mut peer: Peer| {
            peer.job();
            peer.0.write_all(last_bytes).unwrap();
        };
        assert_refused(run(&request(), peer), Host, words);
    }
}

#[test]
fn a_silent_daemon_is_lost() {
    converse(
        |peer| peer.await_hang_up(),
        |mut connection| {
            connection.set_timeout(Duration::from_millis(100));
            assert_refused(connection.capture(&request()), Host, "not answered for 100ms");
            assert!(!connection.is_open());
        },
    );
}

#[test]
fn time_spent_in_the_sink_is_not_silence() {
    struct Slow(Peer);
    impl Sink for Slow {
        fn output(&mut self, _: Channel, _: &[u8]) -> Result<(), Refusal> {
            thread::sleep(Duration::from_millis(600));
            self.0.finish(Verdict::Ok);
            Ok(())
        }
    }
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let mut sink = Slow(Peer(theirs));
    sink.0.send(frame::STDOUT, "x");
    let mut connection = jaild_protocol::client::Connection::from(ours);
    connection.set_timeout(Duration::from_millis(550));
    assert_eq!(connection.run(&request(), &mut sink).unwrap().verdict, Verdict::Ok);
}

#[test]
fn only_whole_files_that_were_asked_for_are_taken() {
    let mut request = request();
    request.job.collect = vec!["out".into()];
    for (name, words) in [
        ("out/../../a", "not asked for"),
        ("/out", "not asked for"),
        ("outer", "not asked for"),
        ("out/a", "only part"),
    ] {
        let peer = |mut peer: Peer| {
            peer.job();
            let file = json!({"name": name, "size": 1, "executable": false}).to_string();
            peer.send(frame::COLLECTED_FILE, file);
            if words == "only part" {
                peer.finish(Verdict::Ok);
            }
        };
        assert_refused(run(&request, peer), Host, words);
    }
}

#[test]
fn a_file_that_changed_never_starts_a_job() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("a"), folder.path().join("b"));
    let changes: [(&dyn Fn() -> std::io::Result<()>, _); 3] = [
        (&|| fs::write(&path, "1"), "changed size"),
        (&|| fs::write(&path, "123"), "changed size"),
        (&|| fs::write(&other, "34").and_then(|()| fs::rename(&other, &path)), "was replaced"),
    ];
    for (change, words) in changes {
        fs::write(&path, "12").unwrap();
        let mut request = request();
        request.files.add_path(&path, "a", Area::Work).unwrap();
        change().unwrap();
        assert_refused(run(&request, |mut peer| assert_eq!(peer.read(), None)), Request, words);
    }
}
