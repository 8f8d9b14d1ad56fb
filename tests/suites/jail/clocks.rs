//! The wall clock and the CPU clock. Neither may fire early; how late is the benchmark's business.

use jaild_tests::*;

#[test]
fn the_wall_clock_kills_a_job_that_ignores_signals_and_keeps_its_output() {
    let wall = scaled_ms(1000);
    let job = sh("trap '' TERM INT XCPU ALRM; echo out; echo err >&2; sleep 300");
    let run = job.options(&format!("--wall {wall}ms")).run();
    run.verdict("wall_time").exits(124).has("signal", "SIGKILL").hit("wall_time");
    run.prints("out\n").complains("err\n").complains("did not finish within").says("idle");
    run.check(run.number("wall_ms") >= wall as f64, "no early kill");
}

#[test]
fn a_busy_loop_is_told_apart_from_an_idle_job() {
    let run = program("spin 300000").options(&format!("--timeout {}ms", scaled_ms(1000))).run();
    run.verdict("wall_time").exits(124).says("infinite loop");
}

#[test]
fn the_cpu_clock_kills_and_keeps_the_output() {
    let cpu = scaled_ms(300);
    let job = sh("trap '' XCPU; echo out; while :; do :; done");
    let run = job.options(&format!("--cpu {cpu}ms")).run();
    run.verdict("cpu_time").exits(124).has("signal", "SIGKILL").hit("cpu_time").prints("out\n");
    run.has("limits.cpu_ms", cpu).check(run.number("cpu_ms") >= cpu as f64, "no early kill");
}

#[test]
fn the_cpu_clock_adds_up_children_and_orphans() {
    let each = scaled_ms(100);
    for spin in [format!("./spin {each}"), format!("(./spin {each} &)")] {
        let job = sh(&format!("for i in 1 2 3 4 5 6 7 8; do {spin}; done; sleep 300"));
        let run = job.with_program("spin").options(&format!("--cpu {}ms", 5 * each)).run();
        run.verdict("cpu_time");
    }
}

#[test]
fn waiting_costs_no_cpu_time() {
    let (cpu, sleep) = (scaled_ms(200), scaled_ms(400) as f64);
    let job = command(&["sleep", &(sleep / 1000.0).to_string()]);
    let run = job.options(&format!("--cpu {cpu}ms")).run();
    // The clock may start a moment after the exec, never before it.
    run.ok().check(run.number("wall_ms") > sleep / 2.0, "the sleep on the wall clock");
}

#[test]
fn the_cpu_limit_follows_wall_and_cpus() {
    command(&["true"]).options("--wall 20 --cpus 2").run().has("limits.cpu_ms", 40_000);
    command(&["true"]).options("--wall 20 --cpus 0.5").run().has("limits.cpu_ms", 20_000);
}

#[test]
fn closing_its_streams_does_not_free_a_job_from_the_clock() {
    sh("exec <&- >&- 2>&-; sleep 300").options("--wall 300ms").run().verdict("wall_time");
}
