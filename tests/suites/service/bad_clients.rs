//! Each daemon here has one slot, so a job that runs shows that the bad client holds none.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use jaild_tests::*;

use crate::connect_as_another_user;

fn daemon_with(config: &str) -> Daemon {
    Daemon::start(&format!("slots = 1\nparked = 1\n{config}"))
}

fn impatient_daemon() -> Daemon {
    daemon_with(&format!("idle_timeout = \"{}ms\"", scaled_ms(1000)))
}

fn upload_of(size: u64) -> Value {
    json!({"argv": ["true"], "files": [{"name": "f", "size": size}]})
}

fn flood() -> Value {
    let argv = ["head", "-c", "8M", "/dev/zero"];
    json!({"argv": argv, "limits": {"output": 8 * MIB}, "announce_start": true})
}

#[test]
fn a_user_who_takes_every_connection_cant_shut_out_another() {
    let daemon = daemon_with("connections = 4");
    let mut first = daemon.connect();
    eventually("no earlier connection is open", || first.query()["load"]["connections"] == 1);
    let _rest = [(); 3].map(|()| daemon.connect());
    daemon.connect().reply().refused("busy").says("4 connections");

    let mut spares = [(); 2].map(|()| connect_as_another_user(&daemon));
    spares[1].run(json!({"argv": ["true"]})).ok();
    connect_as_another_user(&daemon).reply().refused("busy").says("4 connections");
}

#[test]
fn a_frame_holds_one_mebibyte_and_no_more() {
    let daemon = daemon_with("");
    for (size, fits) in [(MIB, true), (MIB + 1, false)] {
        let mut client = daemon.connect();
        let run = client.submit(upload_of(size)).write(&frame('F', vec![0; size as usize])).reply();
        if fits {
            run.ok()
        } else {
            run.refused("request").says("frame")
        };
    }
}

#[test]
fn a_job_brings_ten_thousand_files_and_no_more() {
    let daemon = daemon_with("");
    let run = |count: u32| {
        let files: Value = (0..count).map(|n| json!({"name": n.to_string()})).collect();
        daemon.connect().run(json!({"argv": ["sh", "-c", "ls | wc -l"], "files": files}))
    };
    run(10_000).ok().prints("10000\n");
    run(10_001).refused("request").says("files");
}

#[test]
fn files_and_a_seekable_input_share_max_upload() {
    let daemon = daemon_with("max_upload = \"1M\"");
    let mut job = upload_of(MIB - 1);
    job["stdin_size"] = json!(1);
    daemon.connect().submit(job.clone()).send('F', vec![0; MIB as usize]).reply().ok();
    job["stdin_size"] = json!(2);
    daemon.connect().run(job).refused("request").says("max_upload");
}

#[test]
fn stalled_uploads_take_only_the_room_of_what_they_sent() {
    let daemon = daemon_with("spool = \"8M\"");
    let _stalled = [(); 8].map(|()| {
        let mut client = daemon.connect();
        client.submit(upload_of(4 * MIB)).send('F', "x");
        client
    });
    daemon.wait_for_load("spool_used", 8);
    daemon.connect().submit(upload_of(4 * MIB)).send('F', vec![0; 4 << 20]).reply().ok();
}

#[test]
fn a_client_that_drips_is_cut_off() {
    let daemon = impatient_daemon();
    let drips = [
        (b"J\0\x10\0\0".to_vec(), b" ".to_vec()),
        (job_frame(upload_of(MIB)), frame('F', "x")),
        (Vec::new(), frame('K', "")),
    ];
    let mut dripping = Vec::from(drips.map(|(beginning, drop)| {
        let mut socket = UnixStream::connect(daemon.socket()).unwrap();
        socket.write_all(&beginning).unwrap();
        (socket, drop)
    }));
    thread::scope(|scope| {
        scope.spawn(|| daemon.connect().run(json!({"argv": ["true"]})).ok().out());
        eventually("every dripping client is cut off", || {
            dripping.retain_mut(|(socket, drop)| socket.write_all(drop).is_ok());
            dripping.is_empty()
        });
    });
}

#[test]
fn a_client_that_does_not_read_holds_no_slot_and_loses_nothing() {
    let daemon = daemon_with("");
    let mut deaf = daemon.connect();
    deaf.submit(flood()).expect('S');
    command(&["true"]).on(&daemon).run().ok();
    assert!(daemon.status()["load"]["spool_used"].as_u64() > Some(4 * MIB));
    deaf.reply().ok().prints(vec![0; 8 << 20]);
}

#[test]
fn a_client_that_never_reads_is_dropped_with_its_output() {
    let daemon = impatient_daemon();
    let mut deaf = daemon.connect();
    deaf.submit(flood()).expect('S');
    daemon.wait_for_load("connections", 1);
    assert_eq!(daemon.status()["load"]["spool_used"], 0);
}

#[test]
fn unread_results_hold_off_their_own_user_and_no_other() {
    let daemon = daemon_with("spool = \"4M\"");
    let mut deaf = daemon.connect();
    deaf.submit(flood()).expect('S');
    eventually("it has overdrawn", || {
        daemon.status()["load"]["spool_used"].as_u64() > Some(4 * MIB)
    });
    daemon.connect().run(flood()).refused("busy").says("unread results");
    connect_as_another_user(&daemon).run(json!({"argv": ["true"]})).ok();
    connect_as_another_user(&daemon).submit(upload_of(1000)).send('F', [0; 1000]).reply().ok();
}

#[test]
fn questions_whose_answers_are_not_read_pile_nothing_up() {
    let daemon = daemon_with("");
    let mut socket = UnixStream::connect(daemon.socket()).unwrap();
    socket.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let written = socket.write_all(&frame('Q', "{}").repeat(1 << 20));
    assert!(written.is_err(), "the daemon took a million questions");
    command(&["true"]).on(&daemon).run().ok();
    assert!(daemon.status()["load"]["spool_used"].as_u64() < Some(MIB));
}

#[test]
fn junk_from_a_running_job_ends_it_and_frees_its_slot() {
    let daemon = daemon_with("");
    let mut client = daemon.connect();
    client.submit(json!({"argv": ["sleep", "300"], "announce_start": true})).expect('S');
    client.write(&[0xff; 16]).reply().refused("request");
    command(&["true"]).on(&daemon).run().ok();
}
