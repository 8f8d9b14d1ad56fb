use crate::{run_script, run_source, shows};

#[test]
fn a_program_uses_the_system() {
    run_source("main.go", include_str!("programs/main.go"), "")
        .prints("threads\nprocesses\nfiles\ntimers\nasync\nlibraries\n");
}

#[test]
fn go_test_reports_a_failure() {
    let tests = "package a\nimport \"testing\"
        func TestRight(t *testing.T) { t.Parallel(); t.TempDir() }
        func TestWrong(t *testing.T) { t.Fail() }";
    let run = run_script(&[("a_test.go", tests)], "go mod init a && go test -v");
    shows(run.exits(1), &["--- PASS: TestRight", "--- FAIL: TestWrong"]);
}
