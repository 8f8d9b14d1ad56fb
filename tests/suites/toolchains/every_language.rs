//! The promises that hold in every language. Each sample is compiled once, through the library.

use std::path::Path;
use std::sync::LazyLock;

use jaild_grader::{Build, Compiled, Languages, Program, SourceFile};
use jaild_protocol::client::{Connection, Input, Request};
use jaild_protocol::{InputEnd, Job, Limit};
use jaild_tests::{Daemon, MIB, Run, json, patience, scaled_ms};

use crate::submission::source;

fn connect() -> Connection {
    Connection::connect(Daemon::shared().socket()).unwrap()
}

fn compile(name: &str) -> Program {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("suites/toolchains/samples");
    let sample = SourceFile::new(name, std::fs::read(samples.join(name)).unwrap());
    let mut build = Build::new(vec![sample]);
    let mut connection = connect();
    let language = Languages::new(connection.status().unwrap()).for_file(name).unwrap();
    if language.is_compiled() {
        build.limits.set(Limit::Pids, 32);
    }
    match language.compile(&mut connection, &build).unwrap() {
        Compiled::Program(program) => *program,
        Compiled::Failed(outcome) => panic!("{outcome:#?}"),
    }
}

fn run(program: &Program, arguments: &str, input: &str, adjust: impl FnOnce(&mut Job)) -> Run {
    let mut request = Request::new(Job::new(arguments.split(' ')));
    request.input = Input::Bytes(input.as_bytes());
    request.job.limits.set(Limit::Wall, patience().as_millis() as u64);
    adjust(&mut request.job);
    let run = program.capture(&mut connect(), &request).unwrap();
    Run { status: None, stdout: run.stdout, stderr: run.stderr, result: json!(run.outcome) }
}

fn stop_at_the_end(job: &mut Job) {
    job.stdin_end = InputEnd::Stop;
}

fn reads_and_prints_utf8_with_few_pids_on_many_cpus(program: &Program) {
    let run = run(program, "ask", "ü\n2\n", |job| {
        job.limits.set(Limit::Pids, 32);
        job.limits.set(Limit::Cpus, 64_000);
    });
    run.ok().prints("é ü\né 2\n").has("stderr.bytes", 0).has("limits_hit", json!([]));
}

fn runs_under_strict(program: &Program) {
    let run = run(program, "ask", "1\n2\n", |job| job.profile = Some("strict".into()));
    run.ok().prints("é 1\né 2\n").has("stderr.bytes", 0);
}

fn is_stopped_when_it_asks_for_a_second_line(program: &Program) {
    let run = run(program, "ask", "1\n", stop_at_the_end);
    run.verdict("input").says("asked for a 2nd input, but was given only 1 line");
}

fn is_not_stopped_while_asleep_or_busy(program: &Program) {
    run(program, "rest", "", stop_at_the_end).ok();
}

fn a_plain_failure_is_accused_of_nothing(program: &Program) {
    let run = run(program, "fail", "", |_| {});
    run.verdict("exit").has("denied", json!([]));
    run.has("message", "The program exited with status 1.");
}

fn may_hold_what_the_limit_allows_and_no_more(program: &Program) {
    run(program, "hold 150", "", |_| {}).ok();
    run(program, "hold 1024", "", |_| {}).verdict("memory").hit("memory").says("256 MB");
    run(program, "hold 300", "", |job| job.limits.set(Limit::Memory, 512 * MIB)).ok();
}

fn a_refused_allocation_is_memory(program: &Program) {
    run(program, "grab", "", |_| {}).verdict("memory").hit("memory").says("256 MB");
}

fn endless_recursion_is_a_stack_overflow(program: &Program) {
    let run = run(program, "recurse", "", |job| job.limits.set(Limit::Memory, 128 * MIB));
    run.says("stack overflow").says("endless recursion");
}

fn prints_survive_a_time_out(program: &Program) {
    let run = run(program, "hang", "", |job| job.limits.set(Limit::Wall, scaled_ms(2500)));
    run.verdict("wall_time").prints("a\n");
}

macro_rules! promises {
    ($($promise:ident)*) => {
        $(#[test] fn $promise() { super::$promise(&PROGRAM) })*
    };
}

macro_rules! language {
    ($name:ident, $file:literal: $($more:ident),*) => {
        mod $name {
            static PROGRAM: super::LazyLock<super::Program> =
                super::LazyLock::new(|| super::compile($file));
            promises! {
                reads_and_prints_utf8_with_few_pids_on_many_cpus
                runs_under_strict
                is_stopped_when_it_asks_for_a_second_line
                is_not_stopped_while_asleep_or_busy
                a_plain_failure_is_accused_of_nothing
                $($more)*
            }
        }
    };
}

macro_rules! with_every_promise {
    ($($name:ident $file:literal),*) => {
        $(language!($name, $file: may_hold_what_the_limit_allows_and_no_more,
            a_refused_allocation_is_memory, endless_recursion_is_a_stack_overflow,
            prints_survive_a_time_out);)*
    };
}

with_every_promise!(
    python "sample.py", java "Sample.java", javascript "sample.js", ruby "sample.rb",
    rust "sample.rs", octave "sample.m", r "sample.R", csharp "sample.cs", typescript "sample.ts"
);
// C, Haskell and Pascal buffer their output. Go's and PHP's stacks are on the heap, so endless
// recursion is `memory`.
language!(c, "sample.c": may_hold_what_the_limit_allows_and_no_more,
    endless_recursion_is_a_stack_overflow);
language!(cpp, "sample.cpp": may_hold_what_the_limit_allows_and_no_more,
    a_refused_allocation_is_memory, endless_recursion_is_a_stack_overflow);
language!(haskell, "sample.hs": may_hold_what_the_limit_allows_and_no_more,
    a_refused_allocation_is_memory, endless_recursion_is_a_stack_overflow);
language!(pascal, "sample.pas": may_hold_what_the_limit_allows_and_no_more,
    a_refused_allocation_is_memory, endless_recursion_is_a_stack_overflow);
language!(go, "sample.go": may_hold_what_the_limit_allows_and_no_more,
    a_refused_allocation_is_memory, prints_survive_a_time_out);
language!(php, "sample.php": may_hold_what_the_limit_allows_and_no_more,
    a_refused_allocation_is_memory, prints_survive_a_time_out);
language!(bash, "sample.sh": prints_survive_a_time_out);

// SQL has no lines of input to ask for, and its arguments are statements.
mod sql {
    use super::*;

    static PROGRAM: LazyLock<Program> = LazyLock::new(|| compile("sample.sql"));
    const TABLE: &str = "CREATE TABLE asked(word); INSERT INTO asked VALUES ('ü'), (2);\n";
    const ROWS: &str = "é ü\né 2\n";

    /// Runs `statement` after the sample.
    fn then(statement: &str, adjust: impl FnOnce(&mut Job)) -> Run {
        run(&PROGRAM, "", TABLE, |job| {
            job.argv = vec![statement.into()];
            adjust(job);
        })
    }

    #[test]
    fn runs_its_input_itself_and_its_arguments_under_strict() {
        let run = then("SELECT count(*) FROM asked", |job| job.profile = Some("strict".into()));
        run.ok().prints(format!("{ROWS}2\n")).has("stderr.bytes", 0);
    }

    #[test]
    fn a_plain_failure_is_accused_of_nothing() {
        let run = then("SELECT * FROM nowhere", |_| {});
        run.complains("no such table").has("message", "The program exited with status 1.");
    }

    #[test]
    fn may_hold_what_the_limit_allows_and_no_more() {
        let hold = |mb| {
            format!("INSERT INTO asked SELECT zeroblob(1 << 20) FROM generate_series(1, {mb})")
        };
        then(&hold(150), |_| {}).ok();
        then(&hold(1024), |_| {}).verdict("memory").says("256 MB");
        then("PRAGMA hard_heap_limit = 9000000; SELECT randomblob(1e8)", |_| {}).verdict("memory");
    }

    #[test]
    fn endless_recursion_is_a_stack_overflow() {
        let trigger = "PRAGMA recursive_triggers = 1; CREATE TRIGGER again AFTER INSERT ON asked
            BEGIN INSERT INTO asked VALUES (1); END; INSERT INTO asked VALUES (1)";
        then(trigger, |_| {}).verdict("exit").says("endless recursion");
    }

    #[test]
    fn prints_survive_a_time_out() {
        let endless = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
        then(endless, |job| job.limits.set(Limit::Wall, scaled_ms(500))).prints(ROWS);
    }
}

#[test]
fn node_loses_no_output_at_exit() {
    let run = source("a.js", "console.log('x'.repeat(900000)); process.exit(0)").run();
    run.ok().has("stdout.bytes", 900_001);
}

#[test]
fn node_may_wait_for_a_timer_with_its_input_still_open() {
    let code = "require('readline').createInterface({ input: process.stdin })
        .once('line', (line) => setTimeout(() => { console.log(line); process.exit() }, 500))";
    source("a.js", code).job().options("--stdin-end stop").input("1\n").run().ok().prints("1\n");
}

#[test]
fn node_is_seen_to_wait_for_input_with_a_large_heap_too() {
    let code = "const kept = Array.from({ length: 1e6 }, (_, n) => ({ n }));
        process.stdin.on('data', () => console.log(kept.length))";
    // V8 would keep a timer for at least 8 s.
    let main = source("a.js", code);
    main.job().options("--stdin-end stop --wall 7s").input("1\n").run().verdict("input");
}

#[test]
fn node_reads_its_input_by_name() {
    let code = "process.stdout.write(require('fs').readFileSync('/dev/stdin'))";
    source("a.js", code).job().input("hi\n").run().ok().prints("hi\n");
}
