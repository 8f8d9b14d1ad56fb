//! Each common failure of a real program gets its own plain words.

use jaild_tests::*;

use crate::submission::source;

fn c(body: &str, options: &str) -> Run {
    let head = "#include <assert.h>\n#include <stdio.h>\n#include <unistd.h>\n";
    let text = format!("{head}int main(int argc, char **argv) {{ {body} }}");
    source("main.c", text).job().options("--compile-flag -O0").options(options).run()
}

#[test]
fn a_segmentation_fault() {
    let run = c("return *argv[argc];", "");
    run.verdict("signal").complains("segmentation fault").says("null or dangling pointer");
    run.check(!run.message().contains("stack"), "no word about the stack");
}

#[test]
fn a_stack_overflow() {
    let run = c("return main(argc, argv) + 1;", "");
    run.verdict("signal").complains("stack overflow").says("64 MB").says("endless recursion");
    let huge_array = "volatile char all[80 << 20]; all[0] = 0; return all[0];";
    c(huge_array, "").verdict("signal").complains("local array");
    c(huge_array, "--stack 128M").ok();
}

#[test]
fn a_division_by_zero() {
    c("return 7 / (argc - 1);", "").verdict("signal").complains("division by zero");
}

#[test]
fn an_abort() {
    c("assert(argc == 2);", "").verdict("signal").complains("argc == 2").says("failed assertion");
}

#[test]
fn a_time_out_spent_idle_or_busy() {
    c("pause();", "--wall 500ms").verdict("wall_time").complains("mostly idle").says("500ms");
    c("for (;;) {}", "--cpu 300ms").verdict("cpu_time").complains("infinite loop");
}

#[test]
fn a_time_out_spent_waiting_for_input() {
    let submission = source("main.sh", "read -r line");
    let run = submission.job().options("--wall 500ms").start().wait();
    run.verdict("wall_time").complains("waiting for input");
}

#[test]
fn a_fork_loop() {
    let body = "for (int i = 0; i < 99; i++) { int pid = fork(); if (pid < 0) return 1; if (!pid) pause(); }";
    c(body, "--pids 8").verdict("pids").complains("only 8 at once");
}

#[test]
fn a_full_disk() {
    let submission = source("main.py", "open('log', 'w').write('x' * 3_000_000)");
    let run = submission.job().options("--disk 1M").run();
    run.verdict("disk").complains("disk full").says("1 MB");
}

#[test]
fn an_attempt_at_what_is_turned_off() {
    let connect = "import socket\nsocket.create_connection(('127.0.0.1', 9))";
    source("main.py", connect)
        .job()
        .options("--deny network")
        .run()
        .verdict("exit")
        .complains("Network access is turned off here.");
    let spawn = source("main.py", "import subprocess\nsubprocess.run(['true'])");
    spawn.run().ok();
    let run = spawn.job().options("--profile strict").run();
    run.verdict("exit").complains("Starting other processes is turned off here.");
}
