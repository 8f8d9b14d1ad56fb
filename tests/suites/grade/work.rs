//! How much work a class takes, counted in jobs, and the order in which its marks come.

use jaild_tests::{Daemon, Run, execute};

use crate::class::{Class, each, lines, mark_of};

const DOUBLE: &str = "print(2 * int(input()))\n";

/// Grades the paths, and gives the jobs that this took, by the daemon's count.
pub fn counted(class: &Class, daemon: &Daemon, words: &str) -> (Run, u64) {
    let jobs = || {
        let status = daemon.status();
        status["totals"]["verdicts"]
            .as_object()
            .unwrap()
            .values()
            .flat_map(|it| it.as_u64())
            .sum::<u64>()
    };
    let before = jobs();
    let run = execute(&mut class.command(daemon, &format!("--format json --bulk never {words}")));
    (run, jobs() - before)
}

/// The jobs that the submission `last` adds to `first`, with one worker.
fn added_jobs(class: &Class, daemon: &Daemon, first: &str, last: &str) -> (Run, u64) {
    let (run, both) = counted(class, daemon, &format!("-j1 {first} {last}"));
    (mark_of(&run, last), both - counted(class, daemon, &format!("-j1 {first}")).1)
}

fn doubling(settings: &str) -> Class {
    Class::new(settings).case("1", "1\n", "2\n").case("2", "2\n", "4\n").case("3", "3\n", "6\n")
}

fn with_twins(class: Class, file: &str, source: &str) -> Class {
    class.with(&format!("ada/{file}"), source).with(&format!("ben/{file}"), source)
}

#[test]
fn identical_submissions_are_graded_once_each_under_its_own_name_and_notes() {
    let daemon = Daemon::start("");
    let class = with_twins(doubling(""), "main.py", "print(2 + int(input()))\n")
        .with("ben/env/pyvenv.cfg", "")
        .with("cy/main.py", "print(2 + int(input())) \n");
    let (ben, jobs) = added_jobs(&class, &daemon, "ada", "ben");
    assert_eq!((jobs, each(&ben, "verdict")), (0, "wrong_answer accepted wrong_answer".into()));
    ben.has("score", 1).says("Left out");
    assert_eq!(added_jobs(&class, &daemon, "ada", "cy").1, 3);
    // Twins that are in progress at once wait for the first.
    let (run, jobs) = counted(&class, &daemon, "ben ada");
    assert_eq!(jobs, counted(&class, &daemon, "ada").1);
    let (ada, ben) = (mark_of(&run, "ada"), mark_of(&run, "ben"));
    assert_eq!((ada.message(), ada.get("cases")), ("", ben.get("cases")));
}

#[test]
fn a_name_counts_as_the_assignment_renames_it() {
    let daemon = Daemon::start("");
    for (settings, jobs) in [("", 3), ("required = ['main.py']", 0)] {
        let class = doubling(settings).with("ada.py", DOUBLE).with("ben.py", DOUBLE);
        assert_eq!(added_jobs(&class, &daemon, "ada.py", "ben.py").1, jobs, "{settings}");
    }
}

#[test]
fn a_mark_that_may_depend_on_chance_or_load_is_not_spread() {
    let daemon = Daemon::start("");
    let checker = "import random, sys\nsys.exit(42 if sys.stdin.read() else 43)\n";
    for (class, source, verdict) in [
        (Class::new("checker = 'check.py'").with("a/check.py", checker), "echo 2", "accepted"),
        (Class::new(""), "echo 2 # $RANDOM", "accepted"),
        (Class::new(""), "timeout 9 echo 2", "accepted"),
        (Class::new("limits = { wall = '50ms' }"), "sleep 9", "wall_time"),
        (Class::new(""), "echo 2; kill -SEGV $$", "signal"),
    ] {
        let class = with_twins(class.case("1", "", "2\n"), "main.sh", source);
        let (ben, jobs) = added_jobs(&class, &daemon, "ada", "ben");
        ben.verdict(verdict).check(jobs > 0, format_args!("a run of its own for {source}"));
    }
}

#[test]
fn an_error_in_the_students_own_line_takes_no_control() {
    let daemon = Daemon::start("");
    let right = "#include <stdio.h>\nint main() { puts(\"2\"); }\n";
    let class = Class::new("")
        .case("1", "", "2\n")
        .with("right.c", right)
        .with("syntax_error.c", "int main() { return }\n")
        .with("header.c", "#include <absent.h>\n")
        .with("right.py", "print(2)\n")
        .with("raises.py", "1 / 0\n")
        .with("silent.py", "raise SystemExit(1)\n");
    for (first, last, verdict, jobs) in [
        ("right.c", "syntax_error.c", "compile", 1),
        // A broken toolchain can fail in these ways too, so its hello runs.
        ("right.c", "header.c", "compile", 2),
        ("right.py", "syntax_error.c", "compile", 2),
        ("right.py", "raises.py", "exit", 1),
        ("right.py", "silent.py", "exit", 2),
    ] {
        let (mark, added) = added_jobs(&class, &daemon, first, last);
        mark.verdict(verdict).check(added == jobs, format_args!("{jobs} jobs, not {added}"));
    }
}

/// The warning shows whether a student's compile included the harness.
#[test]
fn a_harness_is_compiled_once_unless_it_includes_a_students_file() {
    let harness = r#"#include <cstdio>
#warning harness
int twice(int);
static int early = std::printf("harness ");
int main() { std::printf("%d\n", twice(1)); }
"#;
    let student = "#include <cstdio>\nstatic int early = std::printf(\"student \");\n";
    let class = Class::new("overlay = ['test_main.cpp']")
        .case("1", "", "harness student 2\n")
        .with("a/test_main.cpp", harness)
        .with("ada/twice.cpp", format!("{student}int twice(int n) {{ return 2 * n; }}"))
        .with("ben/twice.cpp", format!("{student}int twice(int n) {{ return 3 * n; }}"))
        .with("cy/twice.cpp", "int thrice;")
        .with("cy/twice.h", "");
    let [ada, ben, cy] = class.marks(["ada", "ben", "cy"]);
    ada.verdict("accepted");
    ben.verdict("wrong_answer");
    cy.says("undefined reference").check(!cy.message().contains("#warning"), "no second compile");

    class.write("a/test_main.cpp", format!("#include \"twice.h\"\n{harness}"));
    class.write("ada/twice.h", "");
    class.write("ben/twice.h", "#define main() main() { std::puts(\"2\"); } int unused()");
    let [ada, ben, cy] = class.marks(["ada", "ben", "cy"]);
    ada.verdict("accepted");
    ben.verdict("accepted");
    cy.says("undefined reference").says("#warning");
}

#[test]
fn slow_submissions_are_graded_last_and_under_their_full_limits() {
    let daemon = Daemon::start("slots = 2");
    let class = Class::new("limits = { wall = '2s' }").case("1", "", "2\n");
    class.write("endless.sh", "sleep 60");
    class.write("slow.sh", "sleep 1.2; echo 2");
    let ordinary = ["a", "b", "c", "d"].map(|name| format!("{name}.sh"));
    ordinary.iter().for_each(|name| class.write(name, "echo 2"));
    let (run, jobs) = counted(&class, &daemon, "-j1 a.sh endless.sh b.sh slow.sh c.sh d.sh");
    let order =
        lines(&run.stdout).into_iter().map(|it| it["submission"].as_str().unwrap().to_owned());
    assert_eq!(Vec::from_iter(order).join(" "), "a.sh b.sh c.sh d.sh endless.sh slow.sh");
    mark_of(&run, "slow.sh").verdict("accepted");
    let endless = mark_of(&run, "endless.sh");
    assert!(each(endless.verdict("wall_time"), "message").contains("within 2s"), "{endless}");
    // Each of the two had a short try and a full one.
    assert_eq!(jobs, counted(&class, &daemon, "a.sh b.sh c.sh d.sh").1 + 4);
}

#[test]
fn a_hung_function_test_is_cut_short_and_counts_for_nothing() {
    let daemon = Daemon::start("slots = 1");
    let class = Class::new("limits = { wall = '60s' }")
        .with("a/tests/test_it.py", "from work import two\ndef test_two(): assert two() == 2\n")
        .with("slow.py", "import time\ndef two(): time.sleep(2); return 2\n")
        .with("loads.py", "import time\ntime.sleep(2)\ndef two(): return 2\n")
        .with("quick.py", "def two(): return 2\n");
    let run = counted(&class, &daemon, "-j1 slow.py quick.py").0;
    assert_eq!(lines(&run.stdout)[0]["submission"], "quick.py");
    mark_of(&run, "slow.py").verdict("accepted");
    mark_of(&counted(&class, &daemon, "-j1 loads.py quick.py").0, "loads.py").verdict("accepted");
}

#[test]
fn a_slow_run_among_several_for_one_case_is_never_cut() {
    // Typed by the line it is quick and wrong. Typed by the word it is right, and far slower than the class.
    let slow = r"import os, time
words = []
def ask():
    os.write(1, b'n? ')
    if not words:
        words.extend(os.read(0, 99).split())
        time.sleep(0.3 if len(words) == 1 else 0)
    return int(words.pop(0))
print(ask() + ask())";
    let class = Class::new("prompts = 'ignore'")
        .case("1", "1 2\n", "3\n")
        .with("ada.py", "print(sum(map(int, input().split())))")
        .with("ben.py", slow);
    let (run, _) = counted(&class, &Daemon::start("slots = 1"), "-j1 ada.py ben.py");
    mark_of(&run, "ben.py").has("score", 1);
}
