//! What an administrator's settings hide is said in words: neither passed nor failed.

use std::process::Command;

use jaild_tests::*;

use crate::daemon_with_profiles;

#[test]
fn lowered_ceilings_are_named() {
    let daemon = Daemon::start(
        "[ceiling]\nmemory = \"6M\"\npids = 3\nwall = \"1s\"\ndisk = \"64K\"\noutput = \"2K\"",
    );
    let probe = Probe::by(daemon.jailctl());
    probe
        .passes()
        .leaves_out("the memory limit binds", "memory ceiling of 6M")
        .leaves_out("the cpus limit binds", "wall ceiling of 1s")
        .leaves_out("the disk limit binds", "disk ceiling of 64K")
        .leaves_out("with exec-work: a program in /work", "disk ceiling of 64K")
        .leaves_out("mounts are nosuid", "output ceiling of 2K");
    assert!(probe.made("the pids limit binds processes"));
}

#[test]
fn with_no_queue_it_waits_for_its_turn() {
    let daemon = Daemon::start("slots = 1\nqueue = 0");
    let job = held("").on(&daemon).start().ready();
    let probe = std::thread::scope(|scope| {
        let probing = scope.spawn(|| Probe::by(daemon.jailctl()));
        eventually("the probe is turned away", || {
            daemon.status()["totals"]["refusals"]["busy"].is_u64()
        });
        job.finish().ok();
        probing.join().unwrap()
    });
    probe.passes().leaves_out_only(&[]);
}

#[test]
fn a_capability_that_no_profile_offers_is_only_shown_shut() {
    let own = "extends = \"default\"\nwithout = [\"memfd\", \"network\"]\nread = [\"/var/log\"]";
    let watcher = "extends = \"strict\"\nsyscalls = [\"inotify_init1\"]";
    let daemon = daemon_with_profiles(&[
        ("default", own),
        ("debug", "extends = \"default\""),
        ("jobe", ""),
        ("vpl", ""),
        ("watcher", watcher),
    ]);
    let probe = Probe::by(daemon.jailctl());
    probe.passes().leaves_out("with memfd: a memory file", "no profile offers memfd");
    probe.leaves_out("with debug: ptrace", "no profile offers debug");
    assert!(probe.made("without memfd: a memory file"));
    assert!(probe.made("watcher grants what it lists"));
}

#[test]
fn where_it_cannot_run_it_exits_71() {
    let daemon = Daemon::start("max_upload = \"4K\"");
    Probe::by(daemon.jailctl()).0.refused("host").says("can't run here").says("max_upload");

    let mut jailctl = Command::new(binary("jailctl"));
    jailctl.args(["--socket", &Folder::default().path("socket")]);
    Probe::by(jailctl).0.refused("host").says("no such socket");
}

#[test]
fn losing_the_daemon_is_no_failed_check() {
    let daemon = Daemon::start("");
    std::thread::scope(|scope| {
        let probing = scope.spawn(|| Probe::by(daemon.jailctl()));
        eventually("the probe is under way", || {
            daemon.status()["totals"]["verdicts"]["ok"].as_u64() > Some(1)
        });
        daemon.signal(Signal::TERM);
        probing.join().unwrap().0.refused("host");
    });
}
