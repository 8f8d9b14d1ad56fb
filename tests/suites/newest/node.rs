use crate::{run_script, run_source, shows};

const PROGRAM: &str = include_str!("programs/main.mjs");
const STEPS: &str = "threads\nprocesses\nfiles\ntimers\nasync\nlibraries\n";

#[test]
fn a_program_uses_the_system() {
    run_source("main.mjs", PROGRAM, "").prints(STEPS);
}

#[test]
fn libuv_does_without_io_uring() {
    run_source("main.mjs", PROGRAM, "--env UV_USE_IO_URING=1").prints(STEPS);
}

#[test]
fn npm_starts_the_test_runner_on_typescript() {
    let tests = "import test from 'node:test'; import assert from 'node:assert';
                 const one: number = 1;
                 test('right', () => assert.equal(one, 1)); test('wrong', () => assert.equal(one, 2));";
    let package = r#"{"type": "module", "scripts": {"test": "node --test --test-reporter=tap"}}"#;
    let run = run_script(
        &[("a.test.ts", tests), ("package.json", package)],
        "npm test --no-update-notifier",
    );
    shows(run.exits(1), &["# pass 1", "# fail 1"]);
}
