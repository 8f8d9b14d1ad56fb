//! Nothing that a caller passes, and no reader of the log, can make the daemon wait.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use jaild_tests::*;

fn runs_jobs(daemon: &Daemon, count: usize) {
    let mut client = daemon.connect();
    for _ in 0..count {
        client.run(json!({"argv": ["true"], "queue_key": "k".repeat(100)})).ok();
    }
}

fn survives(kind: &str, way: &str) {
    let (daemon, folder) = (Daemon::start("slots = 2"), Folder::default());
    // Stopped, so that the caller closes its own copy first, and the daemon's is the last.
    daemon.supervisor().signal(Signal::STOP);
    let mut caller = under(&["unshare", "--mount"], "/usr/bin/python3");
    caller.args(["-c", include_str!("blocking_descriptor.py"), &daemon.socket(), kind, way]);
    caller.arg(folder.root()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut caller, mut said) = (caller.spawn().unwrap(), String::new());
    BufReader::new(caller.stdout.take().unwrap()).read_line(&mut said).unwrap();
    daemon.supervisor().signal(Signal::CONT);
    assert_eq!(said, "ready\n");

    runs_jobs(&daemon, 3);
    daemon.wait_for_load("connections", 1);
    runs_jobs(&daemon, 3);
    caller.wait().unwrap();
    wait_for("the helpers end", || {
        daemon.builder().tree_named("jaild-folders").is_empty().then_some(())
    });
}

#[test]
fn a_lingering_socket_stalls_nobody() {
    for way in ["with-frame", "unread", "out-of-band"] {
        survives("linger", way);
    }
}

#[test]
fn a_fuse_file_whose_server_is_silent_stalls_nobody() {
    survives("fuse", "with-frame");
}

#[test]
fn a_stuck_journal_stalls_nobody_and_loses_no_line() {
    let folder = Folder::made_by("mkdir -p systemd/journal; touch jaild-uids.lock");
    let journal = UnixDatagram::bind(folder.path("systemd/journal/socket")).unwrap();
    folder.sh("chmod 777 systemd/journal/socket").exits(0);
    // A /run of its own, with the one lock that every daemon on the machine must see.
    let script = format!(
        r#"(umask 077; touch /run/jaild-uids.lock); mount --bind /run/jaild-uids.lock {0}/jaild-uids.lock
        mount --no-mtab --rbind {0} /run
        export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2); exec "$0" "$@""#,
        folder.path("")
    );
    let daemon = Daemon::start_under(&["unshare", "--mount", "sh", "-ec", &script], "");
    // More than the sender's buffer holds, whatever the length of the receiver's queue.
    runs_jobs(&daemon, 300);

    journal.set_read_timeout(Some(patience())).unwrap();
    let (mut entry, mut jobs) = ([0; 4096], 0);
    while jobs < 300 {
        let length = journal.recv(&mut entry).unwrap();
        jobs += usize::from(String::from_utf8_lossy(&entry[..length]).contains("\nVERDICT=ok\n"));
    }
}
