//! Sanitizers, valgrind and gdb.

use jaild_tests::*;

use crate::submission::source;

const LEAK: &str = "#include <stdlib.h>
char *volatile kept;
int main(int argc, char **argv) {
    for (int i = 0; i < 9; i++) kept = malloc(7);
    kept[argc * 4] = 0;
}";
const SANITIZE: &str = "--compile-flag -fsanitize=address,undefined --compile-flag -g";

fn debug(script: &str) -> Run {
    let job = sh(&format!("cc -g -xc - && {script}")).input(LEAK);
    job.options("--profile debug").run()
}

#[test]
fn the_address_sanitizer_works_by_default_and_checks_leaks_under_debug() {
    let submission = source("main.c", LEAK);
    submission.job().options(SANITIZE).run().ok().has("denied", json!([])).has("stderr.bytes", 0);
    let run = submission.with_arguments(&["overflow"]).options(SANITIZE).run();
    run.verdict("exit").complains("heap-buffer-overflow").complains("main.c:5");
    let run = submission.job().options(SANITIZE).options("--profile debug").run();
    run.verdict("exit").complains("detected memory leaks").complains("main.c:4");
    run.has("denied", json!([]));
    submission.job().options(SANITIZE).options("--profile debug --deny debug").run().ok();
}

#[test]
fn valgrind_finds_a_leak() {
    let run = debug("valgrind -q --leak-check=full --error-exitcode=9 ./a.out");
    run.exits(9).complains("definitely lost").has("denied", json!([]));
}

#[test]
fn gdb_stops_at_a_breakpoint_and_reads_a_variable() {
    let run = debug("gdb -q -batch -ex 'break main' -ex 'run a b' -ex 'print argc' ./a.out");
    run.ok().check(run.out().ends_with("$1 = 3\n"), "the variable's value");
}

#[test]
fn gdb_goes_idle_at_its_prompt_and_wakes_for_keys() {
    let daemon = Daemon::start("");
    let argv = ["gdb", "-q", "-ex", "starti", "-ex", "set confirm off", "true"];
    let mut client = daemon.connect();
    client.submit(json!({"argv": argv, "profile": "debug", "tty": true, "stdin": true}));
    daemon.wait_for_load("idle", 1);
    client.send('I', "quit 6 * 7\r").reply().has("exit_code", 42);
}
