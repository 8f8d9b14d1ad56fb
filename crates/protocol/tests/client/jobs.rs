use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::time::{Duration, SystemTime};

use jaild_protocol::client::{Area, Cancel, Files, Input};
use jaild_protocol::{InputEnd, Verdict, frame};

use crate::peer::{Peer, converse, eight_megabytes, request, run};

fn cat(mut peer: Peer) {
    assert!(peer.job().0.stdin);
    while let Some(input) = peer.read().filter(|input| !input.payload.is_empty()) {
        peer.send(frame::STDOUT, input.payload);
    }
    peer.finish(Verdict::Ok);
}

fn names(files: &Files) -> Vec<&str> {
    files.specs().map(|spec| spec.name.as_str()).collect()
}

#[test]
fn large_input_is_sent_while_output_is_read() {
    let bytes = eight_megabytes();
    let saved = tempfile::NamedTempFile::new().unwrap();
    fs::write(&saved, &bytes).unwrap();
    let [first, second] = [(); 2].map(|()| File::open(&saved).unwrap());
    for input in [Input::Bytes(&bytes), Input::Stream(first.as_fd()), Input::File(&second)] {
        let mut request = request();
        (request.input, request.job.stdin_end) = (input, InputEnd::Stop);
        assert!(run(&request, cat).unwrap().stdout == bytes);
    }
}

#[test]
fn a_connection_is_reused_after_input_that_nobody_read() {
    let bytes = eight_megabytes();
    let peer = |mut peer: Peer| {
        for verdict in [Verdict::Ok, Verdict::Exit] {
            peer.job();
            peer.finish(verdict);
        }
        peer.await_hang_up();
    };
    converse(peer, |mut connection| {
        let mut request = request();
        request.input = Input::Bytes(&bytes);
        for verdict in [Verdict::Ok, Verdict::Exit] {
            assert_eq!(connection.capture(&request).unwrap().outcome.verdict, verdict);
            assert!(connection.is_open());
        }
    });
}

#[test]
fn files_come_first_and_a_seekable_input_last() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), eight_megabytes());
    let path = folder.path().join("big");
    fs::write(&path, &bytes).unwrap();
    let input = File::open(&path).unwrap();
    let mut request = request();
    request.files.add_path(&path, "b", Area::Work).unwrap();
    request.files.add_bytes("a", b"first".as_slice()).unwrap();
    request.input = Input::File(&input);
    let peer = |mut peer: Peer| {
        let (job, upload) = peer.job();
        assert_eq!((job.stdin, job.stdin_size), (false, Some(bytes.len() as u64)));
        assert!(upload == [b"first".as_slice(), &bytes, &bytes].concat());
        peer.finish(Verdict::Ok);
    };
    run(&request, peer).unwrap();
}

#[test]
fn a_folder_keeps_its_shape_and_loses_its_links() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("empty")).unwrap();
    let script = File::create(at("run")).unwrap();
    script.set_permissions(fs::Permissions::from_mode(0o700)).unwrap();
    script.set_modified(SystemTime::UNIX_EPOCH + Duration::from_millis(1500)).unwrap();
    symlink("run", at("link")).unwrap();
    let _socket = UnixListener::bind(at("socket")).unwrap();

    let mut files = Files::default();
    let skipped = files.add_path(folder.path(), ".", Area::Work).unwrap();
    let mut skipped: Vec<_> = skipped.into_iter().map(|entry| entry.path).collect();
    skipped.sort();
    assert_eq!(skipped, [at("link"), at("socket")]);
    assert_eq!(names(&files), ["empty", "run"]);
    let specs: Vec<_> = files.specs().collect();
    assert_eq!((specs[0].folder, specs[1].executable, specs[1].mtime), (true, true, Some(1.5)));
}

#[test]
fn a_later_file_replaces_whatever_is_in_its_way() {
    let mut files = Files::default();
    for name in ["a/b", "a/c/d", "a.txt", "a0", "x", "a", "x/y"] {
        files.add_bytes(name, []).unwrap();
    }
    assert_eq!(names(&files), ["a", "a.txt", "a0", "x/y"]);
}

#[test]
fn output_and_files_are_captured_and_unknown_frames_ignored() {
    let mut request = request();
    request.job.collect = vec!["out".into()];
    let peer = |mut peer: Peer| {
        peer.job();
        peer.send(b'Y', "newer");
        peer.send(frame::STDERR, b"\xff");
        peer.send(frame::COLLECTED_FOLDER, r#"{"name": "out"}"#);
        peer.send(frame::COLLECTED_FILE, r#"{"name": "out/0", "size": 0, "executable": false}"#);
        peer.send(frame::COLLECTED_FILE, r#"{"name": "out/a", "size": 3, "executable": true}"#);
        peer.send(frame::FILE_BYTES, "ab");
        peer.send(frame::WAITING, "");
        peer.send(frame::FILE_BYTES, "c");
        peer.finish(Verdict::Ok);
    };
    let all = run(&request, peer).unwrap();
    assert_eq!((all.stderr, all.outcome.stderr.text), (vec![0xff], Some("\u{fffd}".into())));
    assert!(all.folders.contains("out") && all.files["out/a"].executable);
    assert_eq!((&all.files["out/a"].bytes[..], all.files["out/0"].bytes.len()), (&b"abc"[..], 0));
}

#[test]
fn another_thread_can_cancel() {
    let cancel = Cancel::new().unwrap();
    let mut request = request();
    request.cancel = Some(&cancel);
    let peer = |mut peer: Peer| {
        peer.job();
        cancel.cancel();
        assert_eq!(peer.read().unwrap().kind, frame::CANCEL);
        peer.finish(Verdict::Cancelled);
    };
    assert_eq!(run(&request, peer).unwrap().outcome.message, "from the peer");
}

#[test]
fn a_cancel_that_is_stuck_behind_unread_bytes_hangs_up() {
    let bytes = eight_megabytes();
    for input in [Input::Bytes(&bytes), Input::SeekableBytes(&bytes)] {
        let cancel = Cancel::new().unwrap();
        let mut request = request();
        (request.input, request.cancel) = (input, Some(&cancel));
        let peer = |mut peer: Peer| {
            peer.read();
            cancel.cancel();
            peer.await_hang_up();
        };
        assert_eq!(run(&request, peer).unwrap().outcome.verdict, Verdict::Cancelled);
    }
}

#[test]
fn status_is_asked_for_between_jobs() {
    let peer = |mut peer: Peer| {
        assert_eq!(peer.read().unwrap().payload, b"{}");
        peer.send(frame::QUERY, r#"{"load": {"slots": 3}, "ceilings": {"pids": 9, "newer": 1}}"#);
    };
    let status = converse(peer, |mut connection| connection.status()).unwrap();
    assert_eq!((status.load.slots, status.ceilings.iter().count()), (3, 1));
}
