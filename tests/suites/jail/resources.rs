//! Limits as the kernel holds them, and the pids and cpus limits at work.

use std::fs;

use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::memory::MemController;
use cgroups_rs::fs::pid::PidController;
use cgroups_rs::fs::{Cgroup, MaxValue, hierarchies};
use jaild_tests::*;

#[test]
fn an_independent_reader_finds_the_limits_that_the_result_reports() {
    let job = held("").options("--memory 48M --pids 7 --cpus 0.5").start().ready();
    let process = job.process();
    let load = |controller| Cgroup::load(hierarchies::auto(), process.cgroup(controller));
    let (memory, pids, cpu) = (load("memory"), load("pids"), load("cpu"));
    let v2 = memory.v2();
    assert_eq!(Daemon::shared().status()["host"]["cgroup_version"], if v2 { 2 } else { 1 });

    let memory: &MemController = memory.controller_of().unwrap();
    assert_eq!(memory.memory_stat().limit_in_bytes, 48 << 20);
    if v2 {
        // cgroups-rs gives 0 for "max" too.
        let swap = fs::read_to_string(process.cgroup_folder("memory").join("memory.swap.max"));
        assert_eq!(swap.unwrap(), "0\n");
    } else {
        assert_eq!(memory.memswap().limit_in_bytes, 48 << 20, "memory and swap together");
    }
    let pids: &PidController = pids.controller_of().unwrap();
    assert_eq!(pids.get_pid_max().unwrap(), MaxValue::Value(7));
    assert_eq!(pids.get_pid_current().unwrap(), 1);
    let cpu: &CpuController = cpu.controller_of().unwrap();
    assert_eq!(2 * cpu.cfs_quota().unwrap(), cpu.cfs_period().unwrap() as i64);

    let run = job.finish();
    run.ok().has("limits.memory", 48 * MIB).has("limits.pids", 7).has("limits.cpus", 0.5);
}

#[test]
fn the_result_holds_what_the_kernel_rounded_not_what_was_asked() {
    let run = command(&["true"]).options("--memory 33554500 --disk 1048600").run();
    let page = rustix::param::page_size() as f64;
    for (limit, asked) in [("limits.memory", 33_554_500.0), ("limits.disk", 1_048_600.0)] {
        let read = run.number(limit);
        run.check(read % page == 0.0 && (read - asked).abs() < page, "whole pages");
    }
}

#[test]
fn the_smallest_disk_holds_one_page() {
    let run = sh("echo hi >file; cat file; rm file").options("--disk 4K").run();
    run.ok().prints("hi\n").has("limits.disk", rustix::param::page_size());
}

#[test]
fn the_defaults_are_the_documented_ones() {
    let run = Daemon::shared().connect().send('J', r#"{"v": 1, "argv": ["true"]}"#).reply();
    let defaults = json!({"wall_ms": 10_000, "cpu_ms": 10_000, "memory": 256 * MIB, "pids": 64,
        "cpus": 1.0, "disk": 64 * MIB, "stack": 64 * MIB, "output": MIB});
    run.has("limits", defaults);
}

#[test]
fn pids_allows_exactly_that_many_processes_or_threads() {
    for maker in ["forks", "threads"] {
        let run = program(&format!("{maker} 4")).options("--pids 5").run();
        run.ok().prints("4 ok\n").has("limits_hit", json!([]));
        let run = program(&format!("{maker} 100")).options("--pids 5").run();
        run.verdict("pids").prints("4 EAGAIN\n").hit("pids").exits(1);
    }
    program("forks 1").options("--pids 1").run().verdict("pids").prints("0 EAGAIN\n");
}

#[test]
fn cpus_caps_the_bandwidth() {
    let run = program("spin 400").options("--cpus 0.25").run();
    // At a quarter of a core it takes 1.6 s, less what the first periods grant at once.
    run.ok().check(run.number("wall_ms") > 1000.0, "a throttled job");
}

#[test]
fn cpus_above_the_hosts_cores_is_allowed() {
    command(&["true"]).options("--cpus 1000").run().ok();
}

#[test]
fn the_stack_limit_decides_how_deep_recursion_goes() {
    let run = program("recursion 1000000").options("--stack 256M").run();
    run.ok().prints("1000000\n").has("limits.stack", 256 * MIB);
    let run = program("recursion 1000000").options("--stack 1M").run();
    run.verdict("signal").has("signal", "SIGSEGV").says("stack");
}

#[test]
fn threads_start_under_a_large_stack_limit() {
    program("threads 20").options("--stack 256M").run().ok().prints("20 ok\n");
}

#[test]
fn a_job_cannot_raise_its_rlimits() {
    let run = sh("ulimit -Hs; ulimit -Hv; ulimit -s 4096").options("--stack 2M --address-space 1G");
    run.run().prints("2048\n1048576\n").complains("not permitted");
}

#[test]
fn a_job_is_shown_as_many_cores_as_it_may_use() {
    let count = || sh("getconf _NPROCESSORS_ONLN");
    count().run().prints("1\n");
    count().options("--cpus 1.5").run().prints("2\n");
}

#[test]
fn pinned_jobs_get_different_cores() {
    let daemon = Daemon::start("pin_cores = true\nslots = 2");
    let jobs = [(); 2].map(|()| held("").on(&daemon).start().ready());
    let cores = jobs
        .each_ref()
        .map(|job| job.process().status("Cpus_allowed_list")[0].parse::<u32>().unwrap());
    assert_ne!(cores[0], cores[1]);
    sh("test $(nproc) -gt 1").run().ok();
}
