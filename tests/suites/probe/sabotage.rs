//! A test-only jaild loses one layer at a time, and the probe must notice and name it.

use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use jaild_tests::*;

static SABOTAGED: LazyLock<String> =
    LazyLock::new(|| env::var("JAILD_TEST_SABOTAGED").unwrap_or_else(|_| build()));

/// In a target folder of its own, so that no other test can ever pick it up.
fn build() -> String {
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/sabotage");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--package=jaild", "--features=sabotage"]);
    let built = cargo.args(["--target-dir", target]).status().is_ok_and(|status| status.success());
    assert!(built, "can't build jaild with `sabotage`: build it, and set JAILD_TEST_SABOTAGED");
    format!("{target}/debug/jaild")
}

/// Starts the test-only jaild with these variables.
pub fn start(variables: &[&str]) -> Result<Daemon, Run> {
    let swap_binary = ["sh", "-c", r#"shift; exec "$0" "$@""#, &SABOTAGED];
    Daemon::try_start(&[&["env"], variables, &swap_binary].concat(), "slots = 2\nparked = 0")
}

fn started(variables: &[&str]) -> Daemon {
    start(variables).unwrap_or_else(|run| panic!("jaild did not start\n{run}"))
}

/// Each of `checks` must fail, as a check of `layer`.
fn is_noticed(removed: &str, layer: &str, checks: &[&str]) {
    let daemon = started(&[&format!("JAILD_WITHOUT={removed}")]);
    let probe = Probe::by(daemon.jailctl());
    probe.0.exits(1);
    let failures = probe.failures();
    for name in checks {
        let is_named = failures.iter().any(|it| it["name"] == *name && it["layer"] == layer);
        assert!(is_named, "no {name:?} of {layer} in {failures:#?}");
    }
    let by_daemon = |it: &&&Value| it["reason"].as_str().unwrap().contains("daemon refused");
    assert_eq!(failures.iter().find(by_daemon), None, "the probe itself must notice");
}

macro_rules! noticed {
    ($($test:ident: $removed:literal => $layer:literal $checks:expr;)*) => {$(
        #[test]
        fn $test() {
            is_noticed($removed, $layer, &$checks);
        }
    )*};
}

noticed! {
    without_seccomp: "seccomp" => "seccomp"
        ["bpf is fatal", "calls for root fail, and are recorded", "a watch on a shared file sees no use of it",
         "without spawn: a child process", "quiet refusal of netlink"];
    without_the_supervisors_filter: "supervisor-filter" => "seccomp" ["the supervisor has a filter of its own"];
    without_inits_filter: "init-filter" => "seccomp" ["a jail's init has a filter of its own"];
    without_the_policy_filter: "policy-filter" => "seccomp" ["the policy process has a filter of its own"];
    without_landlock: "landlock" => "landlock" ["a write that the mounts allow fails"];
    without_a_net_namespace: "net-namespace" => "namespace" [
        "its own net namespace", "the host's TCP is out of reach", "the host's UDP is out of reach",
        "abstract sockets are out of reach",
    ];
    without_an_ipc_namespace: "ipc-namespace" => "namespace" ["its own ipc namespace"];
    without_a_uts_namespace: "uts-namespace" => "namespace" ["its own uts namespace"];
    without_a_cgroup_namespace: "cgroup-namespace" => "namespace"
        ["its own cgroup namespace", "the host's cgroups are hidden"];
    without_the_memory_limit: "memory-limit" => "cgroup"
        ["the memory limit binds", "files count as memory"];
    without_the_pids_limit: "pids-limit" => "cgroup"
        ["the pids limit binds processes", "the pids limit binds threads"];
    without_the_cpu_limit: "cpu-limit" => "cgroup" ["the cpus limit binds"];
    without_the_disk_limit: "disk-limit" => "mount"
        ["the disk limit binds", "the number of files is capped"];
    without_the_capability_drop: "capability-drop" => "identity" ["no capability in any set"];
    without_no_new_privs: "no-new-privs" => "identity" ["no new privileges"];
    without_read_only_mounts: "read-only" => "mount"
        ["a write outside its folders fails", "mounts are read-only"];
    without_noexec_mounts: "noexec" => "mount"
        ["without exec-work: a library in /work", "writable mounts are noexec"];
}

#[test]
fn a_forked_job_is_judged_by_itself() {
    is_noticed("landlock", "fork", &["a forked job has every fence"]);
}

#[test]
fn with_nothing_taken_away_that_build_passes() {
    Probe::by(started(&[]).jailctl()).passes().leaves_out_only(&[]);
}

#[test]
fn the_table_ends_with_what_failed() {
    let daemon = started(&["JAILD_WITHOUT=no-new-privs"]);
    let run = execute(daemon.jailctl().arg("probe"));
    let table = run.exits(1).out();
    let last: Vec<&str> = table.lines().rev().take(3).collect();
    run.check(
        last[0].contains("checks FAILED, in: fork, identity."),
        "a summary that names the layer",
    );
    run.check(last[2].starts_with("FAILED") && last[2].contains("no_new_privs"), "the failed row");
}

#[test]
fn the_normal_build_has_no_such_switch() {
    let has_switch = |path: &str| {
        let bytes = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        ["JAILD_WITHOUT", "JAILD_SELF_TEST"].map(|name| bytes.contains(name))
    };
    assert_eq!(has_switch(&SABOTAGED), [true; 2]);
    assert_eq!(PROGRAMS.map(|name| has_switch(&binary(name))), [[false; 2]; 4]);

    let daemon = Daemon::start_under(&["env", "JAILD_WITHOUT=seccomp"], "");
    sh("grep Seccomp: /proc/self/status").on(&daemon).run().ok().prints("Seccomp:\t2\n");
}
