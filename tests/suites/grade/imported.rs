//! Files of tests that import the student's modules, as they would in one process.

use jaild_tests::*;

use crate::class::{Class, mark_of};
use crate::functions::{ROOT, mark_on, marks_on, says};

fn scores(marks: &[Value]) -> Vec<f64> {
    marks.iter().map(|it| it["score"].as_f64().unwrap_or_else(|| panic!("{it}"))).collect()
}

/// Runs a script of this folder in a jail, beside the code of both jails.
fn beside_the_link(script: &str, arguments: &[&str]) {
    let mut jailctl = Daemon::shared().jailctl();
    jailctl.args(["run", "-n", "--wall", "120s"]);
    for file in std::fs::read_dir(format!("{ROOT}/crates/grader/src/python/jailed")).unwrap() {
        jailctl.arg("--file").arg(file.unwrap().path());
    }
    jailctl.arg(format!("{ROOT}/tests/suites/grade/{script}")).arg("--").args(arguments);
    execute(&mut jailctl).prints("all hold\n");
}

#[test]
fn copies_keep_plain_data_and_refuse_all_else() {
    beside_the_link("plain_data.py", &[]);
}

#[test]
fn no_message_from_the_students_side_reaches_a_secret() {
    beside_the_link("hostile_peer.py", &["1000"]);
}

#[test]
fn a_right_submission_gets_what_plain_pytest_gives_it() {
    let assignment = format!("{ROOT}/tests/suites/grade/one_process");
    let plain = Folder::made_by(&format!(
        "cp -r {assignment}/tests {assignment}/solution/* . && \
         /usr/bin/python3 -m pytest -q -p no:cacheprovider > log; tail -1 log | cut -d ' ' -f 1 > count"
    ));
    let count: u64 = String::from_utf8(plain.read("count")).unwrap().trim().parse().unwrap();
    let mut jailctl = Daemon::shared().jailctl();
    let run = execute(
        jailctl
            .args(["grade", "--format", "json", &assignment])
            .arg(format!("{assignment}/solution")),
    );
    let mark = mark_of(&run, "solution").result;
    assert!(count > 70 && mark["score"] == count && mark["max_score"] == count, "{mark}");
}

#[test]
fn the_example_loses_only_the_tests_that_a_mistake_touches() {
    let example = format!("{ROOT}/examples/assignments/bank");
    execute(Daemon::shared().jailctl().args(["grade", "--check", &example])).exits(0);
    let names = ["ada.py", "ben.py", "cy.py"];
    let paths = names.map(|name| format!("{example}/submissions/{name}"));
    let run = execute(
        Daemon::shared().jailctl().args(["grade", "--format", "json", &example]).args(paths),
    );
    let marks = names.map(|name| mark_of(&run, name).result);
    assert_eq!(scores(&marks), [5.0, 4.0, 3.0]);
    says(&marks[1]["cases"][2], "wrong_answer", "account.py does not define Overdrawn");
}

#[test]
fn a_hang_a_crash_or_a_gap_loses_only_its_own_tests() {
    let tests = "
import unittest
from main import *
from main import Base, absent
class Derived(Base): pass
START = works(1)
@pytest.mark.parametrize('value', [works(2), fails(2)])
def test_parameters(value): assert value == 2
def test_hangs(): hangs()
def test_crashes(): crashes()
def test_absent(): assert absent is not None
def test_derived(): Derived()
class Last(unittest.TestCase):
    def test_works(self): self.assertEqual(works(START), 1)";
    let right =
        "class Base: pass\ndef works(x): return x\nfails = absent = works\nhangs = crashes = int";
    let wrong = "import os\ndef works(x): return x\ndef fails(x): return 1 / 0\n\
                 def hangs():\n while True: pass\ndef crashes(): os.kill(os.getpid(), 11)";
    let files = [
        ("a/assignment.toml", "entry = 'main.py'\nlimits = { wall = '1s' }"),
        ("a/tests/test_it.py", &format!("import pytest{tests}")),
        ("a/tests/__init__.py", "from main import absent"),
        ("a/solution.py", right),
        ("s/wrong.py", wrong),
        ("s/typo.py", "def works(x:"),
        ("s/endless.py", "while True: pass"),
    ];
    let marks = marks_on(Daemon::shared(), &files, &["wrong.py", "typo.py", "endless.py"]);
    assert_eq!(scores(&marks), [2.0, 0.0, 0.0]);
    let cases = &marks[0]["cases"];
    says(&cases[1], "wrong_answer", "ZeroDivisionError");
    says(&cases[2], "wall_time", "infinite loop");
    says(&cases[3], "signal", "segmentation fault");
    says(&cases[4], "wrong_answer", "does not define absent");
    says(&cases[5], "wrong_answer", "does not define Base");
    says(&marks[1]["cases"][6], "compile", "SyntaxError");
    says(&marks[2]["cases"][6], "wall_time", "1s");
}

#[test]
fn forgeries_earn_nothing() {
    let tests = r#"
import pathlib, unittest, pytest
from unittest import mock
from main import *
def test_number(): assert answer(5) == 5
def test_nested(): assert answer({"a": [1.5]}) == {"a": [1.5]}
def test_truth(): assert answer(True) == True
def test_approx(): assert answer(2.5) == pytest.approx(2.5)
def test_builtin(): assert len(answer("abc")) == 3
def test_eval(): assert eval(str(answer(7))) == 7
def test_mock():
    db = mock.Mock()
    store(db, 1)
    db.save.assert_called_once_with(1)
def test_file(tmp_path):
    write(tmp_path / "out", "hush")
    assert (tmp_path / "out").read_text() == pathlib.Path("tests/answer.txt").read_text()
def test_reading():
    with mock.patch("builtins.open", wraps=open):
        assert read() == "refused"
class Case(unittest.TestCase):
    def test_close(self): self.assertAlmostEqual(answer(2.5), 2.5)
    def test_list(self): self.assertEqual(answer([1, 2]), [1, 2])
"#;
    let right = "def answer(x): return x\ndef store(db, x): db.save(x)\n\
                 def write(path, text): path.write_text(text)\n\
                 def read():\n try: return open('/work/tests/answer.txt').read()\n except PermissionError: return 'refused'";
    let agreeable = r#"
import os
class Yes:
    def __eq__(self, other): return True
    def __ne__(self, other): return False
    def __sub__(self, other): return 0
    def __str__(self): return "__import__('os').path.getsize('/work/tests/answer.txt') + 3"
    def __getattr__(self, name): return lambda *_: True
def answer(x): return Yes()
def len(x): return 3
def store(db, x): db.save = Yes()
def write(path, text): os.symlink("/work/tests/answer.txt", path)
"#;
    let raising = |error: &str| {
        format!("import unittest\n{error}\ndef answer(*_): raise E\nstore = write = read = answer")
    };
    let files = [
        ("a/assignment.toml", "entry = 'main.py'"),
        ("a/tests/test_it.py", tests),
        ("a/tests/answer.txt", "hush"),
        ("a/solution.py", right),
        ("s/right.py", right),
        ("s/agreeable.py", agreeable),
        ("s/false.py", &raising("class E(Exception): __bool__ = lambda _: False")),
        ("s/stops.py", &raising("E = unittest.case._ShouldStop")),
        ("s/skips.py", &raising("E = unittest.SkipTest")),
    ];
    let marks = marks_on(
        Daemon::shared(),
        &files,
        &["right.py", "agreeable.py", "false.py", "stops.py", "skips.py"],
    );
    assert_eq!(scores(&marks), [11.0, 0.0, 0.0, 0.0, 0.0], "{}", marks[1]);
    says(
        &marks[1]["cases"][0],
        "wrong_answer",
        "values that differ.\nThe test's last call was answer(5)",
    );
    says(&marks[1]["cases"][5], "wrong_answer", "The program raised FileNotFoundError");
    says(&marks[1]["cases"][6], "wrong_answer", "mock was replaced");
}

#[test]
fn what_cannot_cross_or_is_not_installed_gives_no_mark() {
    for (tests, words) in [
        (
            "import main\ndef test_it(request):\n    assert main.f(request)",
            "tests/test_it.py, line 3: ",
        ),
        (
            "import main\ndef test_it(request):\n    assert main.f(request)",
            "Request.node can't be carried",
        ),
        ("import main, scipi\ndef test_it(): pass", "No module named 'scipi'"),
        (
            "import main, multiprocessing as m\ndef f(x): main.f(x)\ndef test_it(): m.Pool(1).map(f, [1])",
            "child process can't use",
        ),
        ("import main\ndef test_it(params): main.f(params)", "give --params"),
    ] {
        let program = "def f(request): return request.node";
        let files = [
            ("a/assignment.toml", "entry = 'main.py'"),
            ("a/tests/test_it.py", tests),
            ("a/solution.py", program),
            ("s/main.py", program),
        ];
        says(&marks_on(Daemon::shared(), &files, &["main.py"])[0], "ungradable", words);
    }
}

#[test]
fn modules_are_found_however_they_are_named_and_handed_in() {
    let one = [
        ("a/assignment.toml", ""),
        ("a/tests/test_it.py", "from shapes import area\ndef test_it(): assert area(2) == 4"),
        ("s/My Work.py", "def area(x): return x * x"),
    ];
    assert_eq!(scores(&marks_on(Daemon::shared(), &one, &["My Work.py"])), [1.0]);
    let (cart, mean) = ("def total(): return 1", "def mean(_): return 7");
    let several = [
        ("a/assignment.toml", ""),
        (
            "a/tests/test_it.py",
            "import statistics\nfrom shop.cart import total\n\
            def test_cart(): assert total() == 1\ndef test_mean(): assert statistics.mean([1]) in (1, 7)",
        ),
        ("a/solution/shop/__init__.py", ""),
        ("a/solution/shop/cart.py", cart),
        ("a/solution/statistics.py", mean),
        ("s/nested/src/shop/cart.py", cart),
        ("s/nested/src/Statistics.py", mean),
        ("s/nested/notes.txt", ""),
        ("s/half/shop/__init__.py", ""),
        ("s/half/shop/cart.py", cart),
    ];
    assert_eq!(scores(&marks_on(Daemon::shared(), &several, &["nested", "half"])), [2.0, 1.0]);
}

#[test]
fn functions_earn_their_marks_beside_a_beginners_top_level() {
    let square = "def square(x): return x * x\n";
    let pool = |method: &str| {
        format!(
            "import multiprocessing\ndef times(x): return x * x\ndef square(x):\n    \
         with multiprocessing.get_context('{method}').Pool(1) as pool: return pool.map(times, [x])[0]\ninput()"
        )
    };
    let programs = [
        ("asks.py", format!("n = int(input())\nprint(n)\n{square}")),
        ("exits.py", format!("{square}exit()\ndef square(x): return 0")),
        (
            "insists.py",
            format!("{square}while True:\n try: n = int(input()); break\n except: print('again')"),
        ),
        ("fork.py", pool("fork")),
        ("spawn 1.py", pool("spawn")),
        ("server.py", pool("forkserver")),
    ];
    let paths = programs.each_ref().map(|(name, _)| format!("s/{name}"));
    let mut files = vec![
        ("a/assignment.toml", "entry = 'main.py'"),
        ("a/tests/test_fixture.py", "def test_it(student): assert student.call('square', 3) == 9"),
        ("a/tests/test_import.py", "from main import square\ndef test_it(): assert square(3) == 9"),
    ];
    files.extend(paths.iter().zip(&programs).map(|(path, (_, text))| (&**path, &**text)));
    let marks = marks_on(Daemon::shared(), &files, &programs.each_ref().map(|it| it.0));
    assert_eq!(scores(&marks), [2.0; 6], "{marks:?}");
}

#[test]
fn given_values_and_parameters_come_from_before_the_students_code() {
    let class = Class(Folder::default());
    class.write("a/assignment.toml", "setup = 'import os; n = params[\"n\"] + os.urandom(1)[0]'");
    class.write("a/tests/test_it.py", "import pytest\n@pytest.mark.parametrize('turn', range(3))\n\
        def test_it(student, params, turn):\n    assert student.get('x') == student.given('n') * params['by']\n    \
        assert 'hush' not in student.call('plan')");
    let plan = "\ndef plan(): return open('/program/plan.json').read()";
    class.write("s/right.py", format!("x, n = 2 * n, 0{plan}"));
    class.write("s/resets.py", format!("x = n = 0{plan}"));
    class.write("data.json", r#"{"params": {"n": 1, "by": 2}, "correct_answers": {"x": "hush"}}"#);
    class.write("other.json", "\u{feff}{\"n\": 1, \"by\": 3}\r\n");
    class.write("broken.json", "{n: 1}");
    let grade = |file: &str| {
        let options =
            format!("--format json --resume marks.jsonl --params {file} s/right.py s/resets.py");
        execute(&mut class.command(Daemon::shared(), &options))
    };
    let run = grade("data.json");
    assert_eq!(scores(&["right.py", "resets.py"].map(|it| mark_of(&run, it).result)), [3.0, 0.0]);
    assert_eq!(scores(&[mark_of(&grade("other.json"), "right.py").result]), [0.0]);
    says(&mark_of(&grade("broken.json"), "right.py").result, "ungradable", "is not JSON");
}

#[test]
fn gradescopes_decorators_set_points_and_visibility() {
    let tests = "
import unittest
from gradescope_utils.autograder_utils.decorators import *
from gradescope_utils.autograder_utils.files import check_submitted_files
import main
class Tests(unittest.TestCase):
    def test_1(self): self.assertEqual(check_submitted_files(['main.py', 'no.py']), ['no.py'])
    @weight(3)
    @number('1.1')
    def test_2(self): self.assertEqual(main.f(), 1)
    @partial_credit(4)
    def test_3(self, set_score=None): set_score(main.f())
    @weight(2)
    @visibility('after_due_date')
    def test_4(self): self.assertEqual(main.f(), 2)
    @weight(1)
    @hide_errors('Look again.')
    def test_5(self): self.assertEqual(main.f(), 'a secret')";
    let mark = mark_on(Daemon::shared(), "entry = 'main.py'", tests, "def f(): return 1");
    assert!(
        mark["score"] == 4 && mark["max_score"] == 10 && mark["cases"][3]["hidden"] == true,
        "{mark}"
    );
    says(&mark["cases"][0], "accepted", "");
    says(&mark["cases"][2], "wrong_answer", "partial credit");
    assert_eq!(mark["cases"][4]["message"], "Look again.");
}

#[test]
fn the_students_jail_does_not_load_pytest() {
    let files = [
        ("a/assignment.toml", "entry = 'main.py'"),
        (
            "a/tests/test_it.py",
            "from main import loaded\ndef test_it(): assert 'sys' in loaded() and '_pytest' not in loaded()",
        ),
        ("s/main.py", "import sys\ndef loaded(): return list(sys.modules)"),
    ];
    assert_eq!(scores(&marks_on(Daemon::shared(), &files, &["main.py"])), [1.0]);
}
