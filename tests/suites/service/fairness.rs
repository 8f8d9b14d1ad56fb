//! Whose turn it is. A job that must not go first never ends, so no test depends on time.

use jaild_tests::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{connect_as_another_user, release, submit_held};

const REGRADE: u64 = 1000;

/// One job of a regrade runs, and the rest fill the queue. `single` must be the next to run.
fn overtake_a_regrade(connect: fn(&Daemon) -> Client, single: Value) {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let daemon = Daemon::start(&format!("slots = 1\nparked = 1\nqueue = {REGRADE}"));
    let submit = || submit_held(daemon.connect(), json!({"queue_key": "regrade", "priority": 9}));
    let mut first = submit();
    daemon.wait_for_load("running", 1);
    let _rest: Vec<Client> = (0..REGRADE).map(|_| submit()).collect();
    daemon.wait_for_load("waiting", REGRADE);
    submit().reply().refused("busy").says("queue is full");

    let mut single = submit_held(connect(&daemon), single);
    daemon.wait_for_load("waiting", REGRADE + 1);
    release(&mut first);
    release(&mut single);
    daemon.wait_for_load("waiting", REGRADE - 1);
}

#[test]
fn a_regrade_neither_delays_nor_shuts_out_another_user() {
    overtake_a_regrade(connect_as_another_user, json!({"queue_key": "regrade"}));
}

#[test]
fn a_regrade_neither_delays_nor_shuts_out_another_key() {
    overtake_a_regrade(Daemon::connect, json!({"queue_key": "ada"}));
}

#[test]
fn made_up_keys_win_a_user_no_more_turns_and_little_more_room() {
    let daemon = Daemon::start("slots = 1\nparked = 1\nqueue = 8");
    let submit = |key: u64| submit_held(daemon.connect(), json!({"queue_key": key.to_string()}));
    let mut first = submit(0);
    daemon.wait_for_load("running", 1);
    let _rest: Vec<Client> = (1..=9).map(submit).collect();
    daemon.wait_for_load("waiting", 9);
    submit(10).reply().refused("busy").says("queue is full");

    let mut single = submit_held(connect_as_another_user(&daemon), json!({}));
    daemon.wait_for_load("waiting", 10);
    release(&mut first);
    release(&mut single);
}

#[test]
fn priority_orders_only_the_jobs_of_one_key_of_one_user() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let mut first = submit_held(daemon.connect(), json!({"queue_key": "first"}));
    daemon.wait_for_load("running", 1);
    let (own, other) = (|| daemon.connect(), || connect_as_another_user(&daemon));
    let jobs = [(other(), "a", -5), (own(), "a", 0), (own(), "a", 1), (own(), "b", 9)];
    let mut clients = Vec::new();
    for (client, key, priority) in jobs {
        clients.push(submit_held(client, json!({"queue_key": key, "priority": priority})));
        daemon.wait_for_load("waiting", clients.len() as u64);
    }
    release(&mut first);
    for next in [0, 2, 3, 1] {
        release(&mut clients[next]);
    }
}

#[test]
fn running_jobs_fit_in_memory_and_small_ones_cant_starve_a_large_one() {
    let daemon = Daemon::start("slots = 8\nparked = 1\nmemory = \"300M\"");
    let submit = |size| submit_held(daemon.connect(), json!({"limits": {"memory": size * MIB}}));
    let mut small = [submit(100), submit(100)];
    daemon.wait_for_load("memory_reserved", 200 * MIB);
    let mut large = submit(300);
    daemon.wait_for_load("waiting", 1);
    let mut late = submit(100);
    daemon.wait_for_load("waiting", 2);

    small.iter_mut().for_each(|client| drop(release(client)));
    daemon.wait_for_load("waiting", 1);
    daemon.wait_for_load("memory_reserved", 300 * MIB);
    release(&mut large);
    release(&mut late);
    daemon.wait_for_load("memory_reserved", 0);
}

#[test]
fn a_job_that_can_never_fit_is_refused() {
    let daemon = Daemon::start("parked = 1\nmemory = \"300M\"");
    let run = |memory| sh("echo ran").option("--memory", memory).on(&daemon).run();
    run("300M").ok();
    run("301M").refused("host").says("never fit").says("300 MB").prints("");
}
