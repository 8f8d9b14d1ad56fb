//! A restart under load loses no job.

use jaild_tests::*;

fn jobs_that_ran(daemon: &Daemon) -> usize {
    daemon.log().lines().filter(|line| line.contains("verdict=")).count()
}

/// A daemon whose one slot is taken by the first job, and with the second waiting.
fn busy_daemon() -> (Daemon, Running, Running) {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let running = held("").on(&daemon).start().ready();
    let waiting = sh("echo ran").on(&daemon).start();
    daemon.wait_for_load("waiting", 1);
    (daemon, running, waiting)
}

fn begin_drain(daemon: &Daemon) {
    daemon.signal(Signal::TERM);
    eventually("it drains", || daemon.status()["load"]["draining"] == true);
}

#[test]
fn every_job_runs_exactly_once_with_its_files_and_input() {
    const WAITING: usize = 12;
    let mut daemon = Daemon::start("slots = 1\nparked = 1");
    let running = held("").on(&daemon).start().ready();
    let folder = Folder::default();
    let file = |n: usize| format!("file {n}\n").repeat(50_000);
    let submit = |n: usize| {
        let path = folder.write(&n.to_string(), file(n));
        let mut job = sh("cat f -").option("--file", &format!("{path}:f")).on(&daemon).start();
        job.send(&format!("before {n}\n"));
        job
    };
    let jobs: Vec<Running> = (0..WAITING).map(submit).collect();
    daemon.wait_for_load("waiting", WAITING as u64);

    begin_drain(&daemon);
    running.finish().ok();
    daemon.wait().exits(0);
    assert_eq!(jobs_that_ran(&daemon), 1);
    daemon.restart();
    std::thread::scope(|scope| {
        for (n, mut job) in jobs.into_iter().enumerate() {
            job.send("after\n");
            scope.spawn(move || {
                job.finish().ok().prints(format!("{}before {n}\nafter\n", file(n))).out()
            });
        }
    });
    daemon.signal(Signal::TERM);
    daemon.wait().exits(0);
    assert_eq!(jobs_that_ran(&daemon), WAITING);
}

#[test]
fn after_a_crash_the_waiting_job_runs_and_the_started_one_does_not() {
    let (mut daemon, running, waiting) = busy_daemon();
    daemon.supervisor().signal(Signal::KILL);
    daemon.restart();
    running.finish().refused("host").prints("ready\n");
    waiting.finish().ok().prints("ran\n");
}

#[test]
fn a_job_can_be_cancelled_while_it_waits_for_the_next_daemon() {
    let (daemon, running, mut waiting) = busy_daemon();
    begin_drain(&daemon);
    waiting.signal(Signal::INT);
    waiting.wait().verdict("cancelled").prints("");
    running.finish().ok();
}

#[test]
fn where_no_daemon_follows_the_job_is_refused() {
    let (daemon, running, waiting) = busy_daemon();
    begin_drain(&daemon);
    running.finish().ok();
    waiting.wait().refused("busy").has("error.restarting", true).prints("");
}
