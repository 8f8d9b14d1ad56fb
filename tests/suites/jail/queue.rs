//! Slots, the queue in front of them, and the bound on what waiting jobs hold.

use std::thread;
use std::time::Duration;

use jaild_tests::*;

fn submit(daemon: &Daemon, job: Value) -> Client {
    let mut client = daemon.connect();
    client.submit(job);
    client
}

fn upload_of(size: u64) -> Value {
    json!({"argv": ["wc", "-c", "f"], "files": [{"name": "f", "size": size}]})
}

#[test]
fn a_full_queue_is_busy_and_leaving_it_makes_room() {
    let daemon = Daemon::start("slots = 1\nqueue = 2\nparked = 1");
    let running = held("").on(&daemon).start().ready();
    let [mut cancels, hangs_up] = [(); 2].map(|()| submit(&daemon, json!({"argv": ["pwd"]})));
    daemon.wait_for_load("waiting", 2);
    sh("echo ran").on(&daemon).run().refused("busy").says("queue").prints("");

    cancels.send('K', "").reply().verdict("cancelled").prints("");
    drop(hangs_up);
    daemon.wait_for_load("waiting", 0);
    let next = sh("echo ran").on(&daemon).start();
    daemon.wait_for_load("waiting", 1);
    running.finish().ok();
    next.finish().ok().prints("ran\n");
}

#[test]
fn time_in_the_queue_is_free() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let running = held("").on(&daemon).start().ready();
    let wall = scaled_ms(1000);
    let mut waiting = submit(&daemon, json!({"argv": ["true"], "limits": {"wall_ms": wall}}));
    daemon.wait_for_load("waiting", 1);
    thread::sleep(Duration::from_millis(wall + 100));
    running.finish().ok();
    let run = waiting.reply();
    run.ok().check(run.number("queue_ms") > wall as f64, "the wait in queue_ms");
}

#[test]
fn waiting_jobs_take_turns_by_key_and_go_by_priority() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let running = held("").on(&daemon).start().ready();
    let mut clients = Vec::new();
    for (key, priority) in [("a", 0), ("a", 0), ("a", 5), ("b", 0)] {
        let argv = ["date", "+%s%N"];
        clients
            .push(submit(&daemon, json!({"argv": argv, "queue_key": key, "priority": priority})));
        daemon.wait_for_load("waiting", clients.len() as u64);
    }
    running.finish().ok();
    let times: Vec<String> = clients.iter_mut().map(|client| client.reply().ok().out()).collect();
    assert!([2, 3, 0, 1].map(|index| &times[index]).is_sorted(), "{times:?}");
}

#[test]
fn a_burst_is_served_whole_and_no_job_gets_anothers_output() {
    let daemon = Daemon::start("slots = 2");
    let jobs = (0..100 / time_scale()).map(|n| json!({"argv": ["echo", n.to_string()]}));
    let clients: Vec<Client> = jobs.map(|job| submit(&daemon, job)).collect();
    for (n, mut client) in clients.into_iter().enumerate() {
        client.reply().ok().prints(format!("{n}\n"));
    }
}

#[test]
fn a_slot_is_taken_only_once_the_files_have_arrived() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let mut slow = submit(&daemon, upload_of(4));
    slow.send('F', "12");
    command(&["true"]).on(&daemon).run().ok();
    slow.send('F', "34").reply().ok().prints("4 f\n");
}

#[test]
fn what_waiting_jobs_hold_is_bounded() {
    let daemon = Daemon::start("slots = 1\nparked = 1\nspool = \"16M\"\nmax_upload = \"6M\"");
    daemon.connect().run(upload_of(6 * MIB + 1)).refused("request").says("max_upload");

    let running = held("").on(&daemon).start().ready();
    let upload = || {
        let mut client = submit(&daemon, upload_of(6 * MIB));
        client.send('F', vec![0; 6 << 20]);
        client
    };
    let fitting = [upload(), upload()];
    daemon.wait_for_load("waiting", 2);
    upload().reply().refused("busy");

    running.finish().ok();
    for mut client in fitting {
        client.reply().ok().prints("6291456 f\n");
    }
    daemon.wait_for_load("spool_used", 0);
    upload().reply().ok();
}

#[test]
fn a_job_waits_until_its_memory_is_free() {
    let daemon = Daemon::start("slots = 4\nparked = 1\nmemory = \"300M\"");
    let running = held("").on(&daemon).start().ready();
    let waiting = command(&["true"]).on(&daemon).start();
    daemon.wait_for_load("waiting", 1);
    running.finish().ok();
    waiting.finish().ok();
}

#[test]
fn placing_files_is_not_on_the_jobs_clock() {
    let folder = Folder::made_by("truncate -s 50M big");
    let wall = format!("--wall {}ms", scaled_ms(500));
    command(&["true"]).options("--file big").options(&wall).from(&folder).run().ok();
}

#[test]
fn connections_are_bounded() {
    let daemon = Daemon::start("parked = 1\nconnections = 3");
    let mut first = daemon.connect();
    eventually("no earlier connection is open", || first.query()["load"]["connections"] == 1);
    let others = [daemon.connect(), daemon.connect()];
    daemon.connect().run(json!({"argv": ["true"]})).refused("busy").says("connections");
    drop(others);
    eventually("the others have closed", || first.query()["load"]["connections"] == 1);
    command(&["true"]).on(&daemon).run().ok();
}

#[test]
fn unread_results_stop_their_callers_waiting_jobs_too() {
    let daemon = Daemon::start("slots = 1\nspool = \"1M\"");
    let first = held("").on(&daemon).start().ready();
    let (mut deaf, mut next) = (daemon.connect(), daemon.connect());
    let flood = json!({"argv": ["head", "-c", "4M", "/dev/zero"], "limits": {"output": 4 * MIB}});
    deaf.submit(flood);
    daemon.wait_for_load("waiting", 1);
    next.submit(json!({"argv": ["true"]}));
    daemon.wait_for_load("waiting", 2);
    first.finish().ok();
    next.reply().refused("busy").says("unread results");
    deaf.reply().ok();
    next.run(json!({"argv": ["true"]})).ok();
}
