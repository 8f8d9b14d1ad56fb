//! A reference solution must pass a case before a student loses it.

use jaild_tests::{Daemon, execute};

use crate::class::{Class, each, mark_of};
use crate::icpc::Package;

const DOUBLE: &str = "read n; echo $((2 * n))";

fn doubling(settings: &str) -> Class {
    let class = Class::new(settings).case("1", "1", "2").case("2", "2", "4").case("3", "3", "6");
    class.with("a/solution.sh", DOUBLE).with("ada.sh", DOUBLE).with("ben.sh", "echo 2")
}

#[test]
fn a_wrong_answer_file_costs_nobody_a_mark() {
    let class = doubling("");
    assert_eq!(class.scores(["ada.sh", "ben.sh"]), [Some(3.0), Some(1.0)]);
    class.write("a/tests/3.out", "7");
    let mark = class.ungradable("ada.sh");
    mark.has("fault", "assignment").says("'solution.sh' fails '3' too").says("expected 7, got 6");
}

#[test]
fn the_cause_tells_nothing_of_a_hidden_case() {
    let class = doubling("").case("hidden/4", "41414", "1");
    let mark = class.ungradable("ada.sh");
    mark.says("fails 'hidden/4' too").check(!mark.message().contains("82828"), "no answer");
}

#[test]
fn a_limit_that_is_too_tight_for_the_reference_is_no_zero() {
    let class = doubling("limits = { wall = '300ms' }").with("slow.sh", "sleep 9");
    class.marks(["slow.sh"])[0].verdict("wall_time");
    class.write("a/solution.sh", format!("sleep 9; {DOUBLE}"));
    class.ungradable("slow.sh").says("fails '1' too");
    class.marks(["ada.sh"])[0].has("score", 3);
}

#[test]
fn a_case_that_is_skipped_needs_no_vouching() {
    let class = doubling("stop_at_first_failure = true").with("a/tests/3.out", "7");
    assert_eq!(each(&class.marks(["ben.sh"])[0], "verdict"), "accepted wrong_answer skipped");
}

#[test]
fn a_reference_in_the_students_language_is_heard_first() {
    let right = "import absent\nprint(2 * int(input()))";
    let class = doubling("").with("a/solutions/b.py", right).with("cy.py", right);
    class.ungradable("cy.py").says("b.py").says("No module named 'absent'");
    // That reference fails differently from these students, so the shell one verifies the case.
    class.write("dot.py", "print(2)");
    assert_eq!(class.scores(["ben.sh", "dot.py"]), [Some(1.0); 2]);
}

#[test]
fn one_reference_that_works_is_enough_and_notes_are_none() {
    let class =
        doubling("").with("a/solutions/old.sh", "exit 1").with("a/solutions/text/notes.md", "");
    assert_eq!(class.scores(["ben.sh"]), [Some(1.0)]);
    let class = Class::new("").case("1", "1", "2").with("a/solution.docx", "").with("ben.sh", ":");
    assert_eq!(class.scores(["ben.sh"]), [Some(0.0)]);
}

#[test]
fn the_reference_runs_once_and_only_on_the_cases_that_are_lost() {
    // The exit status identifies the reference solution's runs.
    let class = doubling("exit_code = 3");
    class.write("a/solution.sh", format!("{DOUBLE}; exit 3"));
    for name in ["cy.sh", "dot.sh", "eve.sh"] {
        class.write(
            name,
            format!("# {name}\nread n; [ $n = 2 ] && kill -SEGV $$; echo $((2 * n)); exit 3"),
        );
    }
    let daemon = Daemon::start("");
    execute(&mut class.command(&daemon, "cy.sh dot.sh eve.sh")).exits(0);
    assert_eq!(daemon.status()["totals"]["verdicts"]["exit"], 3 * 2 + 1);
}

#[test]
fn flags_that_the_compiler_refuses_are_no_zero_and_no_source_is_shown() {
    let solution = "int puts(const char *);\nint main(void) { int trade_secret; puts(\"2\"); }";
    let class =
        Class::new("language = 'c'\ncompile_flags = ['-Wall', '-Werror']").case("1", "", "2");
    let class = class.with("a/solution.c", solution).with("ada.c", solution);
    let mark = class.ungradable("ada.c");
    mark.says("fails to build too").says("unused variable");
    mark.check(!mark.message().contains("puts"), "no line of the solution");
}

#[test]
fn a_packages_accepted_solution_vouches_too() {
    let package = Package::new("").with("submissions/accepted/a.sh", DOUBLE);
    package.grade(&[("ben.sh", "echo 0")]).exits(0).has("ben.verdict", "wrong_answer");
    let package = package.with("data/secret/3.ans", "7");
    package.grade(&[("ada.sh", DOUBLE)]).exits(71).has("ada.status", "ungradable");
}

#[test]
fn a_function_test_is_vouched_for_with_what_earlier_tests_left() {
    let tests = "seen = []\ndef test_a(student): seen.append(student.get('x'))\n\
                 def test_b(student): assert student.get('y') == 2 and seen";
    let class =
        Class::new("").with("a/tests/test_it.py", tests).with("a/solution.py", "x, y = 1, 2");
    assert_eq!(class.with("ben.py", "x, y = 1, 3").scores(["ben.py"]), [Some(1.0)]);
}

#[test]
fn check_runs_the_wrong_solutions_which_must_lose() {
    let class = doubling("").with("a/wrong/constant.sh", "echo 2");
    mark_of(class.run("--check --format json").exits(0), "wrong/constant.sh").has("score", 1);
    class.write("a/wrong/sum.sh", "read n; echo $((n + n))");
    class.run("--check").exits(71).complains("wrong/sum.sh is off: it earns every point");
}
