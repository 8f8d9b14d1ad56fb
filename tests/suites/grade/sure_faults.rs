//! Faults of an assignment that are sure even with no reference solution, and tests that can't fail.

use crate::class::{Class, mark_of};

const RIGHT: &str = "def double(x): return 2 * x";
const WRONG: &str = "def double(x): return 0";

fn with_students(class: Class) -> Class {
    class.with("ada.py", RIGHT).with("ben.py", WRONG)
}

fn function_test(body: &str) -> Class {
    let test = format!(
        "import math, pytest\ndef test_it(student):\n    got = student.call('double', 2)\n    {body}"
    );
    with_students(Class::new("").with("a/tests/test_it.py", test))
}

fn harness(command: &str, tests: &str) -> Class {
    let settings = format!(
        "required = ['calc.py']\noverlay = ['test_calc.py']\n[[case]]\nname = 'u'\ncommand = '{command}'"
    );
    with_students(Class::new(&settings).with("a/test_calc.py", tests))
}

#[test]
fn a_function_tests_own_mistake_is_no_zero() {
    for (body, cause) in [
        ("assert got == expcted", "name 'expcted' is not defined"),
        ("assert math.is_close(got, 4)", "is_close"),
        ("assert student.cal('double', 1) == 2", "'cal'"),
        ("import absent", "No module named 'absent'"),
    ] {
        function_test(body).ungradable("ada.py").says("'test_it'").says(cause).says("line 4");
    }
}

#[test]
fn an_error_that_a_students_answer_causes_is_the_students() {
    for body in [
        "assert got == 4, f'{typo}'",
        "if got != 4: pytest.fail(typo)",
        "if got == 4: seen = True\n    assert seen",
        "assert eval('1' if got else 'nothing')",
        "getattr(math, 'pi' if got else 'nothing')",
        "__import__('os' if got else 'nothing')",
    ] {
        assert_eq!(
            function_test(body).scores(["ada.py", "ben.py"]),
            [Some(1.0), Some(0.0)],
            "{body}"
        );
    }
    let class = function_test("assert got == 4").with("cy.py", "def double(x): return expcted");
    assert_eq!(class.scores(["cy.py"]), [Some(0.0)]);
}

#[test]
fn a_harness_with_a_mistake_of_its_own_is_no_zero() {
    for (tests, cause) in [
        ("from calc import double\ndef test_it(): assert double(2) == four", "name 'four'"),
        ("from calc import *\ndef test_it(): assert math.isclose(double(2), 4)", "name 'math'"),
        ("import clac\ndef test_it(): assert clac.double(2) == 4", "named 'clac'"),
        ("import calc\ndef test_it() assert calc.double(2) == 4", "SyntaxError"),
        (
            "import calc\ndef test_it(tmp_path, four): assert calc.double(2) == four",
            "fixture 'four'",
        ),
    ] {
        let class = harness("python3 -m pytest -q", tests);
        class.ungradable("ada.py").says("can't run").says(cause).says("test_calc.py, line");
        class.run("--check").exits(71).complains(cause);
    }
}

#[test]
fn a_harness_that_cannot_start_is_no_zero() {
    let tests = "from calc import double\ndef test_it(): assert double(2) == 4";
    for (command, cause) in [
        ("python3 -m pytst", "No module named pytst"),
        ("python3 -m pytest tset_calc.py", "tset_calc.py"),
        ("python3 -m pytest --cvo", "unrecognized arguments"),
        ("python3 -m pytest; echo (", "Syntax error"),
        ("python3 run_tests.py", "run_tests.py"),
        ("cd . && pytset", "pytset: not found"),
        ("python3 -m unittest test_clac", "test_clac"),
        ("python3 -m unittest discover -p x.py", "Ran 0 tests"),
    ] {
        harness(command, tests).ungradable("ada.py").says(cause);
    }
}

#[test]
fn no_submission_can_pass_itself_off_as_a_broken_harness() {
    let class = harness(
        "python3 -m pytest -q -s",
        "from calc import *\ndef test_it(): assert double(2) == 4",
    );
    let claims =
        "sh: 1: pytest: not found\\nNo module named pytest\\nNameError: name 'x' is not defined";
    let class = class
        .with("lacks.py", "")
        .with("imports.py", "import numpy_extra")
        .with(
            "claims.py",
            format!("import os; os.write(2, b\"{claims}\\nno tests ran\"); os._exit(127)"),
        )
        .with("syntax.py", "def double(x) return");
    let scores = class.scores(["ada.py", "lacks.py", "imports.py", "claims.py", "syntax.py"]);
    assert_eq!(scores, [1.0, 0.0, 0.0, 0.0, 0.0].map(Some));
}

const CLASS: [&str; 5] = ["s1", "s2", "s3", "s4", "s5"];

/// Five different submissions, each with this `main.c`.
fn in_c(build: &str, source: &str) -> Class {
    let class = Class::new(&format!("overlay = ['Makefile']\nbuild = '{build}'\nrun = './prog'"));
    let class = class.with("a/Makefile", "prog: main.c\n\tcc -o prog main.c\n").case("1", "", "hi");
    CLASS.iter().fold(class, |class, name| {
        class.with(&format!("{name}/main.c"), format!("/* {name} */ {source}"))
    })
}

const HELLO: &str = "int puts(const char *); int main(void) { puts(\"hi\"); }";

#[test]
fn a_build_that_fails_five_submissions_alike_is_no_zero() {
    let class = in_c("make porg", HELLO);
    let run = class.run("--format json s1 s2 s3 s4 s5");
    for name in CLASS {
        mark_of(run.exits(71), name).has("fault", "assignment").says("porg").says("5 different");
    }
    assert_eq!(class.scores(["s1"]), [Some(0.0)]);
    // Copies are one submission.
    class.write("s5/main.c", class.0.read("s4/main.c"));
    assert_eq!(class.scores(CLASS), [Some(0.0); 5]);
}

#[test]
fn a_program_that_the_build_never_makes_is_no_zero_for_a_class() {
    let class = in_c("make", HELLO);
    class.write("a/assignment.toml", "overlay = ['Makefile']\nbuild = 'make'\nrun = './porg'");
    assert_eq!(class.scores(CLASS), [None; 5]);
}

#[test]
fn five_students_who_make_one_mistake_keep_their_zero() {
    for source in ["int main(void) { return 0 }", "int helper;", "#include <conio.h>"] {
        assert_eq!(in_c("make", source).scores(CLASS), [Some(0.0); 5], "{source}");
    }
    // The error names no student's file, but one submission shows that the build works.
    let class = in_c("make", HELLO).with("ada/main.c", HELLO);
    class.write("a/assignment.toml", "build = 'make'\nrun = './prog'");
    class.write("ada/Makefile", "prog:\n\tcc -o prog main.c\n");
    let scores = class.scores(["s1", "s2", "s3", "s4", "s5", "ada"]);
    assert_eq!(scores, [0.0, 0.0, 0.0, 0.0, 0.0, 1.0].map(Some));
}

#[test]
fn tests_that_an_empty_submission_passes_give_no_mark() {
    let own_copy = Class::new("entry = 'calc.py'").with("a/tests/calc.py", RIGHT);
    let overlaid = "required = ['calc.py']\noverlay = ['calc.py', 't.py']\ncase = [{name = 'u', command = 'python3 t.py'}]";
    let import = "from calc import double\ndef test_it(): assert double(2) == 4\ntest_it()";
    for (class, hint) in [
        (own_copy.with("a/tests/test_calc.py", import), "keep no copy of it in tests/"),
        (Class::new(overlaid).with("a/calc.py", RIGHT).with("a/t.py", import), "own 'calc.py'"),
        (Class::new("case = [{name = 'u', command = 'false || true'}]"), "student's files"),
        (
            Class::new("checker = 'c.sh'").with("a/c.sh", "exit 42").case("1", "2", "4"),
            "student's files",
        ),
        (Class::new("").case("1", "2", ""), "student's files"),
    ] {
        let class = with_students(class);
        class.ungradable("ben.py").says("an empty submission would earn every point").says(hint);
        class.run("--check").exits(71).complains("never reach the submission");
    }
}

#[test]
fn check_tells_what_an_empty_submission_earns() {
    let class = Class::new("").case("quiet", "0", "").case("loud", "1", "1").with("ada.sh", ":");
    class.run("--check").exits(0).complains("An empty submission earns 1 of 2, in 'quiet'");
    assert_eq!(class.scores(["ada.sh"]), [Some(1.0)]);
}

#[test]
fn a_helper_with_a_mistake_of_its_own_is_no_zero() {
    let class = function_test("assert got == 4").with("a/assignment.toml", "helpers = ['shapes']");
    let class = class
        .with("a/tests/shapes.py", "SIDES = fuor")
        .with("cy.py", format!("import shapes\n{RIGHT}"));
    class.ungradable("cy.py").says("shapes.py, line 1: name 'fuor'");
    assert_eq!(class.scores(["ada.py", "ben.py"]), [Some(1.0), Some(0.0)]);
}

#[test]
fn a_test_that_is_expected_to_fail_costs_nobody_a_mark() {
    let class = function_test(
        "assert got == 4\n@pytest.mark.xfail\ndef test_later(student): student.get('x')",
    );
    class.marks(["ada.py"])[0].verdict("accepted").has("max_score", 1).complains("test_later");
}

#[test]
fn a_failure_that_an_empty_submission_shares_may_still_be_the_students() {
    let set_up = "import unittest, calc\nclass T(unittest.TestCase):\n    @classmethod\n    \
                  def setUpClass(cls): calc.double\n    def test_it(self): pass";
    for (command, tests) in [
        ("python3 -m unittest test_calc", set_up),
        ("python3 -m pytest", "import calc, bonus\ndef test_it(): pass"),
        ("python3 bonus.py", ""),
        ("cc calc.py -o /tmp/t; /tmp/t", ""),
        ("cc calc.py; ./a.out", ""),
        ("cd . && . \"$PWD/calc.py\"; double 2", ""),
    ] {
        assert_eq!(
            harness(command, tests).with("cy.py", "").scores(["cy.py"]),
            [Some(0.0)],
            "{command}"
        );
    }
}

#[test]
fn the_class_rule_sees_through_make_and_starter_files() {
    for (makefile, cause) in [
        ("CFLAGS = --no-such-flag\nprog: main.o\n", "no-such-flag"),
        ("prog: main.c\n\tcc -o prog main.c -lnothing\n", "nothing"),
        (
            "prog: ours.c\n\techo 'int f(void) { return EXIT_FAILURE; }' | cc -c -x c -\nours.c:\n",
            "EXIT_FAILURE",
        ),
    ] {
        let class = in_c("make", HELLO).with("a/Makefile", makefile).with("s1/Makefile", makefile);
        let run = class.run("--format json s1 s2 s3 s4 s5");
        mark_of(run.exits(71), "s1").says(cause);
    }
}

#[test]
fn a_report_under_another_name_is_no_zero() {
    let tests = "from calc import double\ndef test_it(): assert double(2) == 4";
    let class = harness("python3 -m pytest --junitxml=report.xml'\njunit = 'results.xml", tests);
    class.ungradable("ada.py").says("writes its report to 'report.xml'");
    let class = harness("python3 -m pytest'\njunit = 'results.xml", tests);
    for name in CLASS {
        class.write(&format!("{name}/calc.py"), format!("{RIGHT} # {name}"));
    }
    assert_eq!(class.scores(CLASS), [None; 5]);
}
