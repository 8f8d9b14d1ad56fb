//! jailctl on a real terminal, which `script` provides, and in a pipeline.

use std::io::Write;
use std::process::Command;

use jaild_tests::*;

use crate::submission::{Submission, source};

const ESCAPE: char = '\x1b';

fn jailctl(arguments: &str) -> String {
    format!("'{}' --socket '{}' {arguments}", binary("jailctl"), Daemon::shared().socket())
}

fn at_terminal(submission: &Submission, arguments: &str) -> Background {
    let mut script = Command::new("script");
    script.args(["-qec", &format!("exec {}", jailctl(arguments)), "/dev/null"]);
    script.env("SHELL", "/bin/sh").env("TERM", "xterm").env_remove("NO_COLOR");
    Background::start(script.current_dir(submission.folder.root()))
}

fn answer(terminal: &mut Background, prompt: &str, keys: &str) {
    eventually(prompt, || terminal.has_ended() || terminal.so_far().out().ends_with(prompt));
    let so_far = terminal.so_far();
    so_far.check(so_far.status.is_none(), format!("the prompt {prompt:?}"));
    terminal.input().as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
}

#[test]
fn a_prompt_shows_before_its_answer_is_typed() {
    let c = "#include <stdio.h>\nint main(void) { char s[9]; printf(\"Name? \"); \
             if (scanf(\"%8s\", s)) printf(\"Hi %s\\n\", s); }";
    for (name, text, options) in [
        ("a.py", "print('Hi', input('Name? '))", ""),
        ("a.rb", "print 'Name? '; puts \"Hi #{gets}\"", ""),
        ("a.m", "printf('Hi %s\\n', input('Name? ', 's'))", ""),
        ("a.pas", "var s: string; begin write('Name? '); readln(s); writeln('Hi ', s) end.", ""),
        ("a.r", "cat('Name? '); cat('Hi ', readLines('stdin', 1), '\\n', sep = '')", ""),
        ("a.c", c, "--profile strict"),
        ("a.c", c, "--compile-flag -fsanitize=address"),
    ] {
        let submission = source(name, text);
        let mut terminal = at_terminal(&submission, &format!("run --wall 60 {options} {name}"));
        answer(&mut terminal, "Name? ", "Ada\n");
        terminal.wait().exits(0).prints("Name? Ada\r\nHi Ada\r\n");
    }
}

#[test]
fn haskell_shows_each_line_at_once_and_sql_waits_for_no_input() {
    let submission = source("a.hs", "main = putStrLn \"Name?\" >> getLine >>= putStrLn . reverse")
        .beside("a.sql", "SELECT 1;");
    let mut terminal = at_terminal(&submission, "run --wall 60 a.hs");
    answer(&mut terminal, "Name?\r\n", "Ada\n");
    terminal.wait().exits(0).prints("Name?\r\nAda\r\nadA\r\n");
    for arguments in ["run a.sql", "run --tty a.sql"] {
        at_terminal(&submission, arguments).wait().exits(0).prints("1\r\n");
    }
}

#[test]
fn ctrl_c_cancels_the_job_and_ctrl_d_ends_its_input() {
    let submission = source("a.sh", "printf '> '; cat; echo end");
    for (key, status, words) in [("\x03", 137, "cancelled"), ("\x04", 0, "end")] {
        let mut terminal = at_terminal(&submission, "run --wall 60 a.sh");
        answer(&mut terminal, "> ", key);
        let run = terminal.wait();
        run.exits(status).check(run.out().contains(words), words);
    }
}

#[test]
fn neither_a_program_nor_a_compiler_can_send_escape_sequences() {
    let submission = source("a.sh", r"printf '\e]0;title\a'; printf '\e[2J' >&2")
        .beside("a.c", "#pragma GCC error \"\\033[2J\"");
    for arguments in ["run -n a.sh", "run -n a.c"] {
        let run = at_terminal(&submission, arguments).wait();
        run.check(run.out().contains("^[[2J") && !run.out().contains(ESCAPE), "escapes as text");
    }
    submission.run().prints("\x1b]0;title\x07");
}

#[test]
fn help_has_examples_and_colour_only_on_a_terminal() {
    let submission = source("unused", "");
    for arguments in ["--help", "run --help", "languages --help"] {
        let piped = submission.folder.sh(&jailctl(arguments));
        piped
            .check(piped.out().contains("Examples:") && !piped.out().contains(ESCAPE), "no colour");
        let shown = at_terminal(&submission, arguments).wait();
        shown.exits(0).check(shown.out().contains(ESCAPE), "colour");
    }
}

#[test]
fn a_closed_stdout_ends_quietly() {
    let submission = source("a.py", "while True: print('y' * 99)");
    let pipeline = format!("({} || echo $? >&2) | head -c 2", jailctl("run --wall 600 a.py"));
    let run = submission.folder.sh(&pipeline);
    run.prints("yy").check(run.err() == "141\n", "status 141 and no word");
}
