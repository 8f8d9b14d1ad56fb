//! Output is counted where it is read.

use jaild_tests::*;

fn xs(count: u64) -> String {
    "x".repeat(count as usize)
}

#[test]
fn both_streams_arrive_byte_for_byte() {
    let run = sh(r"printf '\377\000a'; printf '\376\r' >&2").run();
    run.ok().prints(b"\xff\0a").check(run.stderr == b"\xfe\r", "exact stderr");
    run.has("stdout", json!({"bytes": 3, "truncated": false})).has("stderr.bytes", 2);
}

#[test]
fn the_cut_is_at_exactly_the_cap_however_the_writes_are_chunked() {
    for chunk in [1, 1000, 5000] {
        let flood = |size| program(&format!("flood 1 {size} {chunk}")).options("--output 2K").run();
        flood(2048).ok().prints(xs(2048)).has("stdout.truncated", false);
        let run = flood(2049);
        run.ok().prints(xs(2048) + "\n[output truncated at 2 KB]\n").hit("output");
        run.has("stdout", json!({"bytes": 2049, "truncated": true}));
    }
}

#[test]
fn a_flood_on_one_stream_spares_the_other() {
    let run = sh("./flood 2 5000000 65536 && echo answer").with_program("flood").run();
    run.ok().prints("answer\n").has("stdout.truncated", false).has("stderr.bytes", 5_000_000);
    let cut = xs(MIB) + "\n[output truncated at 1024 KB]\n";
    run.check(run.err().starts_with(&cut), "1 MB of stderr, and the marker");
}

#[test]
fn the_kill_policy_stops_the_job_even_if_it_has_exited() {
    let kill = "--output 1K --on-output-limit kill";
    program("flood 1 1024 1024").options(kill).run().ok();
    program("flood 1 1025 1025").options(kill).run().verdict("output").exits(137);
    let run = sh("./flood 2 2000 100; sleep 300").with_program("flood").options(kill).run();
    run.verdict("output").exits(137).hit("output").has("stderr.truncated", true);
}

#[test]
fn json_is_valid_when_the_cap_falls_inside_a_character() {
    let run = sh(r"printf 'aéé'; printf '\377\000' >&2").options("--output 4 --json").run();
    run.has("stdout", json!({"text": "aé\u{fffd}", "bytes": 5, "truncated": true}));
    run.ok().has("stderr.text", "\u{fffd}\0");
}

#[test]
fn the_daemons_memory_stays_flat_under_a_flood() {
    let daemon = Daemon::start("parked = 1");
    let flood = |size| program(&format!("flood 1 {size} 65536")).on(&daemon).run();
    let peak = || daemon.builder().number("VmHWM") + daemon.supervisor().number("VmHWM");
    flood(2 * MIB).ok();
    let before = peak();

    let size = if time_scale() == 1 { 10 * 1024 * MIB } else { 64 * MIB };
    flood(size).ok().has("stdout", json!({"bytes": size, "truncated": true}));
    let grown = peak().saturating_sub(before);
    assert!(grown < 8192, "the daemon grew by {grown} KB");
}

#[test]
fn a_client_that_does_not_read_holds_up_neither_its_job_nor_the_slot() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let mut slow = daemon.connect();
    let argv = ["head", "-c", "8M", "/dev/zero"];
    slow.submit(json!({"argv": argv, "limits": {"output": 8 * MIB}, "announce_start": true}));
    slow.expect('S');
    command(&["true"]).on(&daemon).run().ok();
    slow.reply().ok().prints(vec![0; 8 << 20]);
}

#[test]
fn output_comes_while_the_job_runs() {
    let mut job = sh("printf 'name? '; read name; echo hello $name").start();
    job.wait_for_output("name? ");
    job.send("Ada\n");
    job.wait().ok().prints("name? hello Ada\n");
}
