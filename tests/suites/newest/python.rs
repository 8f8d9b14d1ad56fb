use crate::{run_script, run_source, shows};

#[test]
fn a_program_uses_the_system() {
    run_source("main.py", include_str!("programs/main.py"), "")
        .prints("threads\nprocesses\nfiles\ntimers\nasync\ninterpreters\nlibraries\n");
}

#[test]
fn pytest_and_unittest_report_a_failure() {
    let tests = "import unittest
class Test(unittest.TestCase):
    def test_right(self): self.assertEqual(1, 1)
    def test_wrong(self): self.assertEqual(1, 2)";
    let run = run_script(&[("test_a.py", tests)], "python3 -m pytest -q; python3 -m unittest");
    shows(run.exits(1).complains("FAILED (failures=1)"), &["1 failed, 1 passed"]);
}
