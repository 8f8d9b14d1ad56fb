//! The whole probe, on this kernel. `suites/probe` shows that it can fail.

use std::fs;

use jaild_tests::*;

#[test]
fn every_check_passes() {
    // Its own daemon, since the probe makes more connections and jails where there are more slots.
    let daemon = Daemon::start("slots = 2\nparked = 0");
    let probe = Probe::by(daemon.jailctl());
    probe.passes().leaves_out_only(&[]);

    for layer in ["namespace", "mount", "cgroup", "identity", "landlock", "seccomp"] {
        assert!(probe.list("checks").iter().any(|check| check["layer"] == layer), "no {layer}");
    }
    for capability in daemon.status()["capabilities"].as_array().unwrap() {
        for side in ["with", "without"] {
            let start = format!("{side} {}: ", capability["name"].as_str().unwrap());
            let mut names = probe.list("checks").iter().filter_map(|check| check["name"].as_str());
            assert!(names.any(|name| name.starts_with(&start)), "no check of {start}");
        }
    }
    let has_swap = fs::read_to_string("/proc/swaps").is_ok_and(|swaps| swaps.lines().count() > 1);
    assert_eq!(probe.made("swap adds no memory"), has_swap);
}
