//! Files that are sent to a job while it runs.

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use jaild_protocol::client::{Channel, Connection, Files, Input, Request, Sink, Updates};
use jaild_protocol::{Limit, Refusal};
use jaild_tests::*;

/// Runs `before`, and `after` once it is sent a line.
fn started(daemon: &Daemon, before: &str, after: &str, disk: u64) -> Client {
    let script = format!("{before}\necho ready; read _; {after}");
    let mut client = daemon.connect();
    client.submit(json!({"argv": ["sh", "-c", script], "stdin": true, "limits": {"disk": disk}}));
    assert_eq!(client.expect('O'), b"ready\n");
    client
}

fn send(client: &mut Client, name: &str, bytes: impl AsRef<[u8]>) {
    let files = json!({"files": [{"name": name, "size": bytes.as_ref().len()}]});
    client.send('A', files.to_string()).send('F', bytes);
}

/// The refusal's message, or nothing.
fn update(client: &mut Client, name: &str, bytes: impl AsRef<[u8]>) -> String {
    send(client, name, bytes);
    let answer: Value = serde_json::from_slice(&client.expect('A')).unwrap();
    answer["error"]["message"].as_str().unwrap_or_default().into()
}

#[test]
fn files_replace_whatever_has_their_name_and_follow_no_link() {
    let before = "echo old >a; echo kept >/tmp/t; ln -s /tmp/t link; mkfifo fifo; ln a hard
        ln -s /tmp way; mkdir folder; chmod 0 a";
    let after = "cat a link fifo new/deep/b /tmp/t; chmod 600 hard; cat hard; ls /tmp; rm -r a new";
    let mut client = started(Daemon::shared(), before, after, MIB);
    for name in ["a", "link", "fifo", "new/deep/b"] {
        assert_eq!(update(&mut client, name, format!("{name}\n")), "");
    }
    for (name, cause) in [
        ("way/x", "a link or a file is in the place"),
        ("way/y/x", "a link or a file is in the place"),
        ("a/x", "a link or a file is in the place"),
        ("folder", "a folder or a mount has that name"),
        ("../tmp/x", "leads out"),
    ] {
        let why = update(&mut client, name, "x");
        assert!(why.contains(cause), "{name}: {why}");
    }
    client.send('I', "\n").reply().ok().prints("a\nlink\nfifo\nnew/deep/b\nkept\nold\nt\n");
}

#[test]
fn a_job_that_swaps_a_folder_for_a_link_gets_nothing_written_outside() {
    let swap = "(while :; do mkdir d; rm -rf d; ln -s /program d; rm d; done) >/dev/null 2>&1 &";
    let mut client = started(Daemon::shared(), swap, "ls /program", MIB);
    for _ in 0..200 {
        let why = update(&mut client, "d/e/f", "x");
        assert!(why.is_empty() || why.starts_with("can't write"), "{why}");
    }
    client.send('I', "\n").reply().ok().prints("");
}

#[test]
fn files_count_against_the_disk_limit_and_the_spool() {
    let daemon = Daemon::start("spool = '4M'\nmax_upload = '3M'");
    let mut client = started(&daemon, "", "ls; wc -c <a", 2 * MIB);
    let bytes = |kib| vec![b'x'; (kib * KIB) as usize];
    assert_eq!(update(&mut client, "a", bytes(1536)), "");
    assert!(daemon.status()["load"]["spool_used"].as_u64().unwrap() >= 1536 * KIB);
    for (kib, cause) in [(600, "disk is full"), (3000, "as many files"), (3100, "at most 3 MB")] {
        let why = update(&mut client, "a", bytes(kib));
        assert!(why.contains(cause), "{kib}: {why}");
    }
    client.send('I', "\n").reply().ok().prints("a\n1572864\n").has("limits_hit", json!([]));
    daemon.wait_for_load("spool_used", 0);
}

#[test]
fn saving_a_file_again_takes_no_more_of_the_spool() {
    let daemon = Daemon::start("spool = '4M'");
    let mut client = started(&daemon, "mkdir folder", "", 16 * MIB);
    let bytes = vec![b'x'; MIB as usize];
    for _ in 0..6 {
        assert_eq!(update(&mut client, "a", &bytes), "");
        assert!(update(&mut client, "folder", &bytes).contains("a folder"));
    }
    let used = daemon.status()["load"]["spool_used"].as_u64().unwrap();
    assert!((MIB..2 * MIB).contains(&used), "{used}");
}

#[test]
fn keys_find_the_files_that_were_sent_before_them_even_at_an_idle_terminal() {
    let daemon = Daemon::start("");
    let mut client = daemon.connect();
    client.submit(json!({"argv": ["sh", "-c", "read _; cat a b"], "stdin": true, "tty": true}));
    send(&mut client, "a", "early ");
    assert_eq!(client.expect('A'), b"{}");
    daemon.wait_for_load("idle", 1);
    send(&mut client, "b", "late");
    client.send('I', "\r").reply().ok().prints("\r\nearly late");
    // One that comes after the job's end is dropped.
    send(&mut client, "c", "lost");
    client.run(json!({"argv": ["ls"]})).ok().prints("");
}

#[test]
fn broken_updates_end_the_connection() {
    let listing = r#"{"files": [{"name": "a", "size": 2}]}"#;
    for (frames, cause) in [
        (vec![frame('A', "[1]")], "an A frame is not valid"),
        (vec![frame('A', listing), frame('A', listing)], "before the last one's files"),
        (vec![frame('A', listing), frame('F', "abc")], "more bytes"),
    ] {
        let mut client = started(Daemon::shared(), "", "", MIB);
        client.write(&frames.concat()).reply().refused("request").says(cause);
    }
}

#[test]
fn the_rust_client_sends_files_from_another_thread_and_tells_of_idleness() {
    struct Told(mpsc::Sender<bool>, Vec<u8>);
    impl Sink for Told {
        fn output(&mut self, _: Channel, bytes: &[u8]) -> Result<(), Refusal> {
            self.1.extend(bytes);
            Ok(())
        }
        fn idle(&mut self, is_idle: bool) -> Result<(), Refusal> {
            self.0.send(is_idle).map_err(|_| Refusal::host("nobody listens"))
        }
    }
    let file = |name: &str, size: u64| {
        let mut files = Files::default();
        files.add_bytes(name, vec![0; size as usize]).map(|()| files).unwrap()
    };
    let updates = Updates::new().unwrap();
    let mut connection = Connection::connect(Daemon::shared().socket()).unwrap();
    connection.set_updates(Some(updates.clone()));
    let mut job = jaild_protocol::Job::new(["sh", "-c", "mkdir d; read _; wc -c <a"]);
    (job.tty, job.announce_idle) = (true, true);
    job.limits.set(Limit::Wall, patience().as_millis() as u64);
    let ((mut keys, input), (told, changes)) = (UnixStream::pair().unwrap(), mpsc::channel());
    let mut sink = Told(told, Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let request = Request { input: Input::Stream(input.as_fd()), ..Request::new(job) };
            connection.run(&request, &mut sink).unwrap();
        });
        assert_eq!(changes.recv_timeout(patience()), Ok(true));
        assert!(updates.send(&file("d", 1)).unwrap_err().message.contains("a folder"));
        assert_eq!(updates.send(&file("a", 3 * MIB)), Ok(()));
        assert_eq!(changes.recv_timeout(patience()), Ok(false));
        keys.write_all(b"\r").unwrap();
    });
    assert_eq!(sink.1, b"\r\n3145728\r\n");
    assert!(updates.send(&file("a", 1)).unwrap_err().message.contains("no job is running"));
}
