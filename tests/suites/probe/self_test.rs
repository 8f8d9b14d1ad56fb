//! The daemon accepts no job until a few of the probe's checks have passed.

use jaild_tests::*;

use crate::{daemon_with_profiles, sabotage};

#[test]
fn a_missing_layer_stops_the_start_and_is_named() {
    let cases = [
        ("seccomp", "'a forbidden call stops the job' (layer seccomp)"),
        ("landlock", "(layer landlock)"),
        ("net-namespace", "(layer namespace) failed: the job shares net:"),
        ("pids-limit", "(layer cgroup)"),
        ("capability-drop", "'no capability in any set' (layer identity)"),
        ("no-new-privs", "'no new privileges' (layer identity)"),
        ("read-only", "(layer mount)"),
    ];
    for (removed, words) in cases {
        let started = sabotage::start(&["JAILD_SELF_TEST=1", &format!("JAILD_WITHOUT={removed}")]);
        let Err(run) = started else { panic!("jaild started without {removed}") };
        run.exits(71).complains("self-test").complains(words);
    }
    assert!(sabotage::start(&["JAILD_SELF_TEST=1"]).is_ok());
}

#[test]
fn it_needs_nothing_of_the_config_and_leaves_no_trace() {
    let daemon = Daemon::start(
        "queue = 0\nspool = \"1M\"\nmax_upload = \"4K\"\nmemory = \"4M\"\n[ceiling]\nmemory = \"4M\"
         pids = 1\nwall = \"1ms\"\noutput = 1\ndisk = \"4K\"\ncpus = 0.01",
    );
    let totals = &daemon.status()["totals"];
    assert_eq!((&totals["verdicts"], &totals["refusals"]), (&json!({}), &json!({})));
    assert!(!daemon.log().contains("verdict"), "{}", daemon.log());
}

#[test]
fn it_passes_whatever_the_profiles_hold() {
    let generous = "extends = \"default\"\ncapabilities = [\"debug\", \"network\"]
        syscalls = [\"inotify_init1\"]\n[limits]\nmemory = \"1M\"\nwall = \"1ms\"";
    daemon_with_profiles(&[("default", generous)]);
    // With no threads on offer, the memory limit stands for the cgroup.
    let daemon =
        daemon_with_profiles(&["default", "strict", "debug", "jobe", "vpl"].map(|name| (name, "")));
    command(&["true"]).on(&daemon).run().ok();
}
