//! Function tests in pytest.

use jaild_tests::*;

use crate::class::{Class, mark_of};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// An assignment in `a/`, and the marks of the submissions in `s/`, in the order given.
pub fn marks_on(daemon: &Daemon, files: &[(&str, &str)], submissions: &[&str]) -> Vec<Value> {
    let class = Class(Folder::default());
    files.iter().for_each(|(name, text)| class.write(name, text));
    let paths = submissions.iter().map(|name| format!("s/{name}"));
    let run = execute(class.command(daemon, "--format json").args(paths));
    submissions.iter().map(|name| mark_of(&run, name).result).collect()
}

pub fn mark_on(daemon: &Daemon, settings: &str, tests: &str, program: &str) -> Value {
    let tests = format!("import pytest\n{tests}");
    let files =
        [("a/assignment.toml", settings), ("a/tests/test_it.py", &tests), ("s/main.py", program)];
    marks_on(daemon, &files, &["main.py"]).remove(0)
}

#[track_caller]
pub fn says(mark: &Value, verdict: &str, words: &str) {
    let found = mark["verdict"].as_str().or(mark["status"].as_str());
    assert!(found == Some(verdict) && mark["message"].as_str().unwrap().contains(words), "{mark}");
}

#[test]
fn the_example_is_graded_and_its_reference_passes() {
    let example = format!("{ROOT}/examples/assignments/statistics");
    execute(Daemon::shared().jailctl().args(["grade", "--check", &example])).exits(0);
    let names = ["ada.py", "ben.py", "cy.py"];
    let paths = names.map(|name| format!("{example}/submissions/{name}"));
    let run = execute(
        Daemon::shared().jailctl().args(["grade", "--format", "json", &example]).args(paths),
    );
    let marks = names.map(|name| mark_of(&run, name).result);
    for (mark, score) in marks.iter().zip([6, 2, 0]) {
        assert!(mark["score"] == score && mark["max_score"] == 6, "{mark}");
    }
    let empty = &marks[1]["cases"][2];
    says(empty, "wrong_answer", "raised ZeroDivisionError");
    let traceback = empty["output"].as_str().unwrap();
    assert!(traceback.contains("line 2, in mean") && !traceback.contains("jaild"), "{traceback}");
    says(&marks[1]["cases"][3], "wrong_answer", "([1, 2, 3],) == ([3, 1, 2],)");
    says(&marks[2], "invalid", "statistics (cy.py, line 1)");
}

#[test]
fn values_exceptions_and_prints_cross_and_each_test_starts_afresh() {
    let tests = r#"
def test_values(student):
    sent = {(1, 2): [10**50, {b"x"}, 1j, None]}
    assert student.call("same", name=sent) == sent
    assert student.get("GIVEN") == 8 and not student.has("absent")
def test_arrays(student):
    import numpy
    assert (student.call("same", numpy.eye(2)) == numpy.eye(2)).all()
@pytest.mark.parametrize("kind", [ValueError, KeyError, FileNotFoundError, SystemExit, MemoryError, StopIteration, RecursionError])
def test_raises(student, kind):
    with pytest.raises(kind, match="why") as caught:
        student.call("fail", kind.__name__)
    assert caught.value.name == "Own" and "in fail" in caught.value.traceback
def test_input(student):
    with pytest.raises(EOFError):
        student.call("greet")
    student.feed("Ada\n")
    student.call("greet")
    assert student.stdout == "loaded\n? ? Hello Ada\n"
@pytest.mark.parametrize("turn", range(3))
def test_fresh(student, turn):
    assert student.call("litter") == [1, False, "as given"]
"#;
    let program = r#"
import builtins, os
print("loaded")
GIVEN, calls = SEED + 1, []
def same(name): return name
def fail(base): raise type("Own", (getattr(builtins, base),), {})("why")
def greet(): print("Hello", input("? "))
def litter():
    calls.append(1)
    found = [len(calls), os.path.exists("/tmp/x"), open(__file__).read()[-8:]]
    open("/tmp/x", "w").close()
    return found
if __name__ == "__main__": raise SystemExit
# as given"#;
    let mark = mark_on(Daemon::shared(), "setup = 'SEED = 7'", tests, program);
    assert!(mark["score"] == 13 && mark["max_score"] == 13, "{mark}");
}

#[test]
fn a_program_that_stops_reading_cannot_hold_up_a_large_call() {
    let tests = "import time
@pytest.mark.parametrize('stops', [False, True])
def test_it(student, stops):
    student.call('prepare', stops)
    time.sleep(0.3)
    assert student.call('size', 'x' * 300_000) == 300_000";
    let program = "import signal, threading, time
def size(text): return len(text)
def prepare(stops):
    signal.signal(signal.SIGUSR1, lambda *_: stops and time.sleep(600))
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()";
    let mark = mark_on(Daemon::shared(), "limits.wall = '3s'", tests, program);
    says(&mark["cases"][0], "accepted", "");
    says(&mark["cases"][1], "wall_time", "within 3s");
    assert!(mark["cases"][1]["wall_ms"].as_f64() > Some(0.0), "the tester's own timer: {mark}");
}

#[test]
fn whatever_the_program_does_fails_one_test_even_with_one_slot() {
    // There Python's start alone takes as long as a busy test must.
    let idle = if Daemon::is_on_gvisor() { "within 1s" } else { "mostly idle" };
    let ends = [
        ("while True: pass", "wall_time", "within 1s (infinite loop?)"),
        ("import time; time.sleep(9)", "wall_time", idle),
        ("os._exit(0)", "exit", "exited before"),
        ("os.kill(os.getpid(), 11)", "signal", "segmentation fault"),
        ("bytearray(200 << 20)", "memory", "64 MB"),
        ("os.write(4, b'garbage')", "wrong_answer", "garbled"),
        ("raise KeyboardInterrupt", "wrong_answer", "raised KeyboardInterrupt"),
        ("answer = None", "wrong_answer", "could not use the program's answer: TypeError"),
        ("answer = iter([])", "wrong_answer", "type list_iterator, not plain data"),
        ("answer = [2]", "wrong_answer", "assert 2 == 1"),
        ("open(__file__, 'w').close()", "accepted", ""),
        ("os.write(1, b'noise'); os.read(0, 1)", "accepted", ""),
    ];
    let tests = format!(
        "@pytest.mark.parametrize('code', {:?})\ndef test_it(student, code):\n    \
         assert student.call('run', code)[0] == 1  # a secret",
        ends.map(|end| end.0)
    );
    let program = "import os\nanswer = [1]\ndef run(code): exec(code, globals()); return answer";
    let limits = "[limits]\nwall = '1s'\nmemory = '64M'";
    let mark = mark_on(&Daemon::start("slots = 1"), limits, &tests, program);
    for (at, (_, verdict, words)) in ends.into_iter().enumerate() {
        says(&mark["cases"][at], verdict, words);
    }
    assert_eq!(mark["cases"][9]["line"], "assert student.call('run', code)[0] == 1");
    assert!(!mark.to_string().contains("a secret"), "{mark}");
}

#[test]
fn hidden_data_stays_hidden_and_a_program_cannot_end_pytest_for_the_rest() {
    let tests = "
@pytest.mark.hidden
@pytest.mark.points(0.5)
@pytest.mark.parametrize('word', ['secret'])
def test_hidden(student, word): assert student.call('f')
def test_overwhelmed(student): bytearray(student.call('f'))
def test_missing(student):
    with pytest.raises(Exception): student.call('g')
@pytest.mark.skip
def test_skipped(student): pass
ANSWERS = {'shown': 1, 'other': 'secret'}
def test_table(student): assert student.call('f') == ANSWERS.get('shown')";
    let mark = mark_on(Daemon::shared(), "profile = 'strict'", tests, "def f(): return 700 << 20");
    assert!(mark["score"] == 0.5 && mark["max_score"] == 3.5, "{mark}");
    assert_eq!(mark["cases"][0]["name"], "test_hidden[hidden 1]");
    says(&mark["cases"][1], "memory", "The test ran out of memory");
    says(&mark["cases"][2], "wrong_answer", "main.py does not define g");
    says(&mark["cases"][3], "wrong_answer", "assert 734003200 == 1");
    assert!(!mark.to_string().contains("secret"), "{mark}");
}

#[test]
fn a_syntax_error_is_the_students_only_in_the_submission() {
    let sound = "def test_it(student): student.get('x')";
    let mark = mark_on(Daemon::shared(), "", sound, "x = (");
    says(&mark["cases"][0], "compile", "SyntaxError");
    for (settings, tests, words) in [
        ("", "def test_it(:", "can't be collected"),
        ("", "", "has no test"),
        ("", "def test_it(studnet): pass", "unknown fixture studnet"),
        ("", "@pytest.mark.hiden\ndef test_it(): pass", "hiden"),
        ("", "def test_it(student): student.call('f', print)", "not plain data"),
        ("setup = '1 / 0'", sound, "ZeroDivisionError"),
    ] {
        says(&mark_on(Daemon::shared(), settings, tests, "x = 1"), "ungradable", words);
    }
}

#[test]
fn a_host_without_pytest_gives_no_mark() {
    let hide = r#"packages=$(PATH=/usr/local/bin:/usr/bin python3 -c 'import pytest; print(*pytest.__path__)')
                  mount -t tmpfs empty "${packages%/*}" && exec "$@""#;
    let daemon = Daemon::start_under(&["unshare", "--mount", "sh", "-c", hide, "sh"], "");
    says(&mark_on(&daemon, "", "def test_it(): pass", "x = 1"), "ungradable", "python3-pytest");
}
