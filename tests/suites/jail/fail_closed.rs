//! A limit or a layer that can't be had means status 71, the cause, the hint, and nothing run.

use jaild_tests::*;

#[test]
fn a_bad_limit_is_refused() {
    for (option, cause, hint) in [
        ("--memory=256X", "256X", "256M"),
        ("--memory=", "memory", "256M"),
        ("--wall=soon", "soon", "1.5s"),
        ("--pids=1.5", "1.5", "whole number"),
        ("--cpus=half", "half", "0.5"),
        ("--disk=-1", "negative", "above zero"),
        ("--memory=99999999999999999999G", "too large", "smaller"),
        ("--cpus=0.001", "too small", "at least"),
        ("--memroy=1G", "memroy", "--memory"),
    ] {
        let run = sh("echo ran").options(option).run();
        run.exits(71).prints("").complains(cause).complains(hint);
    }
}

#[test]
fn zero_never_means_unlimited() {
    let names = "wall cpu memory pids cpus disk address-space stack output";
    for name in names.split(' ') {
        let run = sh("echo ran").options(&format!("--{name} 0")).run();
        run.refused("request").prints("").complains(name).complains("at least");
    }
}

#[test]
fn the_daemon_checks_limits_itself() {
    for limits in [
        json!({"memory": 0}),
        json!({"wall_ms": -1}),
        json!({"pids": "many"}),
        json!({"memroy": MIB}),
        json!({"disk": u64::MAX}),
    ] {
        let run = Daemon::shared().connect().run(json!({"argv": ["echo"], "limits": limits}));
        let name = limits.as_object().unwrap().keys().next().unwrap();
        run.refused("request").says(name).prints("");
    }
}

#[test]
fn a_limit_above_the_ceiling_is_refused_not_clamped() {
    for (options, ceiling) in [
        ("--wall 601", "10m"),
        ("--memory 8193M", "8G"),
        ("--pids 1025", "1024"),
        ("--disk 2049M", "2G"),
        ("--output 65M", "64M"),
    ] {
        let run = sh("echo ran").options(options).run();
        run.refused("request").says(ceiling).says("[ceiling]").prints("");
    }
    sh("echo ran").options("--wall 10m --pids 1024 --disk 2G --output 64M").run().ok();
}

#[test]
fn a_limit_that_the_kernel_will_not_apply_is_refused() {
    let capped = ["prlimit", "--stack=104857600", "setpriv", "--bounding-set=-sys_resource"];
    let daemon = Daemon::start_under(&capped, "parked = 1");
    sh("ulimit -s").options("--stack 100M").on(&daemon).run().ok().prints("102400\n");
    let run = sh("echo ran").options("--stack 256M").on(&daemon).run();
    run.exits(71).says("stack").prints("").check(run.result["error"].is_object(), "a refusal");
}

#[test]
fn under_a_low_hard_stack_limit_the_daemon_works_or_says_why_not() {
    match Daemon::try_start(&["prlimit", "--stack=10485760"], "parked = 1") {
        Ok(daemon) => {
            let run = sh("ulimit -s").on(&daemon).run();
            run.ok().prints(format!("{}\n", run.number("limits.stack") / 1024.0));
        }
        Err(run) => {
            run.exits(71).complains("stack");
        }
    }
}

/// Neither a daemon nor a private engine starts behind `wrapper`, and both name the cause.
#[track_caller]
fn nothing_starts(wrapper: &[&str], cause: &str) {
    let Err(daemon) = Daemon::try_start(wrapper, "") else { panic!("jaild runs without {cause}") };
    daemon.exits(71).complains("jaild: ").complains(cause);
    sh("echo ran").privately(wrapper).run().refused("host").says(cause).prints("");
}

#[test]
fn a_filter_that_takes_no_layer_away_is_no_obstacle() {
    sh("echo ran").privately(&[&program_path("without"), "nothing"]).run().ok().prints("ran\n");
}

#[test]
fn nothing_runs_without_landlock() {
    nothing_starts(&[&program_path("without"), "landlock"], "Landlock");
}

#[test]
fn nothing_runs_without_seccomp() {
    nothing_starts(&[&program_path("without"), "seccomp"], "seccomp");
}

#[test]
fn nothing_runs_without_user_namespaces() {
    nothing_starts(&[&program_path("without"), "userns"], "namespace");
}

#[test]
fn nothing_runs_without_cgroups() {
    let hide = r#"mount -t tmpfs none /sys/fs/cgroup; exec "$@""#;
    nothing_starts(&["unshare", "--mount", "sh", "-ec", hide, "sh"], "cgroup");
}

#[test]
fn an_inherited_limit_on_processes_is_not_held_against_a_job() {
    let capped = ["prlimit", "--nproc=100", "setpriv", "--bounding-set=-sys_resource"];
    let daemon = Daemon::start_under(&capped, "parked = 1");
    program("forks 98").options("--pids 99").on(&daemon).run().ok();
    program("forks 150").options("--pids 200").on(&daemon).run().refused("host").says("ulimit");
}

#[test]
fn a_job_that_the_host_refused_a_process_has_no_verdict_even_if_it_exits_0() {
    let daemon = Daemon::start("parked = 0");
    let holder = held("").on(&daemon).start().ready();
    let all_jobs = holder.process().cgroup_folder("pids").with_file_name("pids.max");
    holder.finish().ok();
    let run = || sh("./forks 8; true").with_program("forks").on(&daemon).run();
    run().ok();
    std::fs::write(all_jobs, "5").unwrap();
    run().refused("host").has("error.code", "out_of_resources").says("processes");
}
