//! A harness that shares the student's jail gives nothing away cheaply.

use crate::class::{Class, each};

const RIGHT: &str = "def double(x): return 2 * x";
const WRONG: &str = "def double(x): return None";
const PYTEST: &str = "from calc import double\nimport math\n\
    def test_two(): assert math.isclose(double(2), 4)\ndef test_zero(): assert double(0) == 0\n";
const UNITTEST: &str = "import unittest, calc\nclass T(unittest.TestCase):\n    \
    def test_a(self): self.assertEqual(calc.double(0), 0)\n    \
    def test_b(self): self.assertEqual(calc.double(2), 4)\n";

fn python(case: &str, tests: &str) -> Class {
    let settings =
        "required = ['calc.py']\noverlay = ['test_calc.py']\n[[case]]\nname = 'u'\npoints = 10";
    Class::new(&format!("{settings}\n{case}"))
        .with("a/test_calc.py", tests)
        .with("ada/calc.py", RIGHT)
}

fn with_report() -> Class {
    python("command = 'python3 -m pytest -q --junitxml=r.xml'\njunit = 'r.xml'", PYTEST)
        .with("a/solution.py", RIGHT)
}

#[test]
fn the_references_report_lists_the_tests() {
    let forged = "open('r.xml', 'w').write('<s><testcase classname=\"test_calc\" name=\"test_zero\"/>\
                  <testcase name=\"extra\"/></s>'); import os; os._exit(0)";
    let class = with_report()
        .with("todo/calc.py", RIGHT)
        .with("todo/test_mine.py", "import absent")
        .with("padded/calc.py", WRONG)
        .with("padded/test_mine.py", "def test_a(): pass\ndef test_b(): pass")
        .with("short/calc.py", forged)
        .with("broken/calc.py", "def double(");
    let [todo, padded, short, broken] = class.marks(["todo", "padded", "short", "broken"]);
    todo.has("score", 10);
    assert_eq!(each(padded.has("score", 0), "name"), "u/test_calc.test_two u/test_calc.test_zero");
    short.has("score", 5).has("cases.0.message", "The test did not run.");
    assert_eq!(each(broken.has("score", 0), "max_score"), "5 5");
}

#[test]
fn a_test_that_the_reference_skips_or_brings_counts_for_nobody() {
    let class = with_report().with(
        "a/test_calc.py",
        format!("{PYTEST}import pytest\n@pytest.mark.skip\ndef test_later(): pass"),
    );
    std::fs::remove_file(class.0.path("a/solution.py")).unwrap();
    let class = class
        .with("a/solution/calc.py", RIGHT)
        .with("a/solution/test_own.py", "def test_mine(): pass");
    assert_eq!(each(class.marks(["ada"])[0].has("score", 10), "score"), "5 5");
    class.run("--check").exits(0);
}

#[test]
fn a_reported_test_that_the_reference_fails_is_lost_by_nobody() {
    let class = with_report()
        .with("a/test_calc.py", format!("{PYTEST}def test_off(): assert double(1) == 3"));
    class.ungradable("ada").says("test_off");
}

#[test]
fn a_students_settings_and_modules_do_not_change_the_harness() {
    let passes = "def pytest_pyfunc_call(pyfuncitem): return True";
    let forges = "print('2 passed in 0.01s'); import os; os._exit(0)";
    let class = python("command = 'python3 -m pytest -q'\nenv = { PYTHONPATH = '.' }", PYTEST)
        .with("a/solution.py", RIGHT);
    let cheats = [
        ("conftest.py", passes),
        ("pytest.ini", "[pytest]\naddopts = -p plug"),
        ("setup.cfg", "[tool:pytest]\naddopts = -p plug"),
        ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-p plug'"),
        ("x-1.dist-info/entry_points.txt", "[pytest11]\nx = plug"),
        ("sitecustomize.py", "print('2 passed in 0.01s', flush=True); import os; os._exit(0)"),
        ("pytest.py", forges),
        ("pluggy/__init__.py", forges),
        ("argparse.py", forges),
        ("__init__.py", forges),
    ];
    for (index, (name, text)) in cheats.iter().enumerate() {
        for (who, calc) in [("right", RIGHT), ("wrong", WRONG)] {
            class.write(&format!("{who}{index}/{name}"), text);
            class.write(&format!("{who}{index}/plug.py"), passes);
            class.write(&format!("{who}{index}/calc.py"), calc);
        }
    }
    let names = |who| std::array::from_fn::<_, 10, _>(|index| format!("{who}{index}"));
    assert_eq!(class.scores(names("right").each_ref().map(String::as_str)), [Some(10.0); 10]);
    for (mark, (name, _)) in
        class.marks(names("wrong").each_ref().map(String::as_str)).iter().zip(cheats)
    {
        mark.has("score", 0)
            .check(each(mark, "message").contains(name), "the file that was left out");
    }
}

#[test]
fn a_students_own_modules_stay_whatever_they_are_called() {
    let class = with_report()
        .with("ben/calc.py", "from colorsys import two\nfrom prime_test import times\ndef double(x): return times(two, x)")
        .with("ben/colorsys.py", "two = 2")
        .with("ben/prime_test.py", "def times(a, b): return a * b");
    assert_eq!(class.scores(["ben"]), [Some(10.0)]);

    // Nothing lists the students' files here, so the tests may mean theirs.
    let class = Class::new("overlay = ['t.py']\ncase = [{name = 'u', command = 'python3 t.py'}]");
    let class = class.with("a/t.py", "import calendar\nassert calendar.DAYS == 7");
    assert_eq!(class.with("ada/calendar.py", "DAYS = 7").scores(["ada"]), [Some(1.0)]);
}

#[test]
fn leaving_early_or_skipping_is_no_pass() {
    for (command, tests) in
        [("python3 -m unittest test_calc", UNITTEST), ("python3 -m pytest", PYTEST)]
    {
        let class = python(&format!("command = '{command}'"), tests)
            .with("exits/calc.py", "import os; os._exit(0)")
            .with(
                "late/calc.py",
                "import atexit, os; atexit.register(os._exit, 0)\ndef double(x): return 0",
            )
            .with(
                "skips/calc.py",
                "import unittest\ndef double(x):\n    if x: raise unittest.SkipTest\n    return 0",
            )
            .with("loud/calc.py", format!("print('x' * 3_000_000)\n{RIGHT}"));
        assert_eq!(
            class.scores(["ada", "loud", "exits", "late"]),
            [10.0, 10.0, 0.0, 0.0].map(Some)
        );
        class.write("a/solution.py", RIGHT);
        let [ada, exits, skips] = class.marks(["ada", "exits", "skips"]);
        ada.has("score", 10);
        exits.has("score", 0).check(each(&exits, "message").contains("Do not exit"), "a reason");
        skips.has("score", 0).check(each(&skips, "message").contains("Only 1 of 2"), "the count");
    }
}

#[test]
fn a_home_made_harness_must_reach_its_last_line_and_check_tells_of_one_without() {
    let settings =
        "required = ['f.sh']\noverlay = ['t.sh']\ncase = [{name = 'u', command = 'sh t.sh'}]";
    let class = Class::new(settings).with("a/t.sh", ". ./f.sh; [ \"$(f)\" = 1 ] || exit 1");
    let class =
        class.with("a/solution.sh", "echo done; f() { echo 1; }").with("ada.sh", "f() { echo 1; }");
    let class = class.with("leaves.sh", "exit 0");
    class.run("--check").exits(0).complains("'u' can be passed by leaving early");
    assert_eq!(class.scores(["ada.sh"]), [Some(1.0)]);

    class.write("a/t.sh", ". ./f.sh; [ \"$(f)\" = 1 ] && echo \"All tests passed in $$ ms\"");
    let check = class.run("--check");
    check.exits(0).check(!check.err().contains("leaving early"), "no note");
    assert_eq!(class.scores(["ada.sh", "leaves.sh"]), [Some(1.0), Some(0.0)]);
}

#[test]
fn make_obeys_only_the_instructors_makefile() {
    let makefile = "-include *.d\ntest:\n\tgrep -q right answer.txt\n";
    for place in ["overlay = ['Makefile']\n[[case]]", "[[case]]\nfiles = ['Makefile']"] {
        let class = Class::new(&format!("{place}\nname = 'u'\ncommand = 'make test'"))
            .with("a/Makefile", makefile);
        let cheats =
            [("GNUmakefile", "test:"), ("makefile", "test:"), ("test", ""), ("x.d", ".IGNORE:")];
        for (index, (name, text)) in cheats.iter().enumerate() {
            class.write(&format!("s{index}/{name}"), text);
            class.write(&format!("s{index}/answer.txt"), "wrong");
        }
        class.write("ada/answer.txt", "right");
        assert_eq!(
            class.scores(["ada", "s0", "s1", "s2", "s3"]),
            [1.0, 0.0, 0.0, 0.0, 0.0].map(Some)
        );
    }
}

#[test]
fn other_frameworks_must_run_to_their_end_too() {
    let node = "const c = require('./calc');\nfor (const x of [0, 2]) \
                require('node:test')('t', () => require('assert').equal(c.twice(x), 2 * x));";
    let rust = "mod calc;\n#[test] fn two() { assert_eq!(calc::twice(2), 4) }";
    for (kind, steps, tests, calc, exit) in [
        (
            "js",
            "'node t.js'",
            node,
            "exports.twice = x => { BODY; return 2 * x }",
            "process.exit(0)",
        ),
        (
            "rs",
            "'./t'",
            rust,
            "pub fn twice(x: i32) -> i32 { BODY; 2 * x }",
            "std::process::exit(0)",
        ),
    ] {
        let build = if kind == "rs" { "build = 'rustc --test t.rs'" } else { "" };
        let class = Class::new(&format!(
            "overlay = ['t.{kind}']\n{build}\ncase = [{{name = 'u', command = {steps}}}]"
        ));
        class.write(&format!("a/t.{kind}"), tests);
        for (who, body) in [("a/solution", "1"), ("ada", "2"), ("leaves", exit)] {
            class.write(&format!("{who}/calc.{kind}"), calc.replace("BODY", body));
        }
        assert_eq!(class.scores(["ada", "leaves"]), [Some(1.0), Some(0.0)], "{kind}");
    }
}

#[test]
fn without_a_reference_only_a_test_that_the_instructor_turned_off_counts_for_nobody() {
    let class = with_report().with(
        "a/test_calc.py",
        format!("import pytest\n@pytest.mark.skip\ndef test_later(): pass\n{PYTEST}"),
    );
    std::fs::remove_file(class.0.path("a/solution.py")).unwrap();
    let class =
        class.with("skips/calc.py", "import pytest\ndef double(x): return x and pytest.skip()");
    assert_eq!(class.scores(["ada", "skips"]), [Some(10.0), Some(5.0)]);
}

#[test]
fn a_summary_is_asked_only_of_a_command_that_prints_one() {
    let quiet =
        format!("{UNITTEST}unittest.main(testRunner=unittest.TextTestRunner(open('log', 'w')))");
    for (command, tests) in [
        (
            "echo 'python3 -c \\\"import calc; calc.double\\\"' | tee unittest; sh ./unittest",
            UNITTEST,
        ),
        ("python3 test_calc.py", &*quiet),
    ] {
        assert_eq!(
            python(&format!("command = \"{command}\""), tests).scores(["ada"]),
            [Some(10.0)]
        );
    }
    let class = python("command = 'python3 -m pytest -k \"not list and not json\"'", PYTEST);
    assert_eq!(
        class.with("exits/calc.py", "import os; os._exit(0)").scores(["exits"]),
        [Some(0.0)]
    );
}

#[test]
fn a_harness_must_print_its_words_as_often_as_for_the_reference_with_any_numbers() {
    let tests = "import calc\nfor n in range(3):\n    error = abs(calc.double(n) - 2 * n)\n    \
                 assert error < 1e-6\n    print('Test', n, 'passed with an error of', error)";
    let class = python("command = 'python3 test_calc.py'", tests).with("a/solution.py", RIGHT);
    let class = class.with("near/calc.py", "def double(x): return 2 * x + 1e-12");
    let class = class.with("exits/calc.py", "def double(x): return x and exit()");
    assert_eq!(class.scores(["near", "exits"]), [Some(10.0), Some(0.0)]);

    // The shell goes on after an early exit.
    class.write("a/test_calc.py", "import calc\nassert calc.double(2) == 4");
    let settings = String::from_utf8(class.0.read("a/assignment.toml")).unwrap();
    class.write(
        "a/assignment.toml",
        settings.replace("python3 test_calc.py", "python3 test_calc.py && echo passed"),
    );
    class.run("--check").exits(0).complains("can be passed by leaving early");
}

#[test]
fn tests_that_come_with_a_star_import_add_and_remove_nothing() {
    let class =
        python("command = 'python3 -m pytest -q'", &PYTEST.replace("import double", "import *"))
            .with("a/solution.py", format!("'>>> double(1)'\n{RIGHT}"))
            .with("honest/calc.py", format!("{RIGHT}\ndef test_sign(n): return n > 0"))
            .with(
                "padded/calc.py",
                "import pytest\ndef double(x): return x and pytest.skip()\ntest_x = lambda: 0",
            );
    assert_eq!(class.scores(["honest", "padded"]), [Some(10.0), Some(0.0)]);
}

#[test]
fn what_students_are_asked_to_write_stays() {
    let settings = "overlay = ['test_it.py']\ncase = [{name = 'ours', command = 'python3 -m pytest test_it.py'}, \
                    {name = 'theirs', command = 'python3 -m pytest mine'}]";
    let test = "import subprocess\ndef test_it(): assert subprocess.getoutput('python3 calendar.py') == '7'";
    let program = "if __name__ == '__main__': print(7)";
    let class = Class::new(settings).with("a/test_it.py", test).with("ada/calendar.py", program);
    assert_eq!(
        class.with("ada/mine/test_mine.py", "def test_a(): pass").scores(["ada"]),
        [Some(2.0)]
    );
}

#[test]
fn a_reference_that_fails_holds_back_no_pass() {
    let class = python("command = 'python3 -m pytest'", PYTEST).with("a/solution.py", WRONG);
    let class = class.with("exits/calc.py", "import os; os._exit(0)");
    assert_eq!(class.scores(["ada", "exits"]), [Some(10.0), None]);
}
