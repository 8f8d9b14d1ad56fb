//! Lines in any order, checkers for single cases, and limits as multiples.

use jaild_tests::{Daemon, execute};

use crate::class::{Class, each, mark_of};

#[test]
fn a_case_may_take_any_order_or_have_its_own_checker() {
    let class = Class::new(
        r#"case = [
            { name = "any*", compare = "unordered" },
            { name = "own", checker = "check.sh" },
            { name = "exact", compare = "exact" },
        ]"#,
    );
    let class = class.with("a/check.sh", "grep -q b && exit 42; exit 43").with("ada.sh", "cat");
    let class = class.case("any1", "b\na\n", "a\nb\n").case("any2", "b\nb\n", "a\nb\n");
    let class = class.case("exact", "-0.00", "0.00").case("own", "abc", "b");
    let class = class.case("plain", "abc", "b").case("zero", "-0.00 e\u{301}", "0.00 é");
    let [ada] = class.marks(["ada.sh"]);
    assert_eq!(each(&ada, "score"), "1 0 0 1 0 1", "{ada}");
    ada.has("cases.1.message", r#"The output lacks the line "a", and line 2 is extra: "b""#);

    class.write("a/check.sh", "exit 43");
    class.run("--check").exits(71).complains("rejects the answer of the case 'own'");
    class.write(
        "a/assignment.toml",
        "case = [{ name = 'x', command = 'true', checker = 'check.sh' }]",
    );
    class.run("--check").exits(71).complains("has a `checker`, but no answer");
}

#[test]
fn a_multiple_follows_the_reference_in_the_students_language() {
    let class = Class::new("limits = { wall = '10x' }").case("1", "", "ok");
    let class =
        class.with("ada.sh", "sleep 1.3; echo ok").with("ben.py", "import time; time.sleep(9)");
    class.run("--check").exits(71).complains("needs a reference solution");

    let class = class.with("a/solutions/slow.sh", "sleep 0.25; echo ok");
    let class = class.with("a/solutions/quick.py", "print('ok')");
    let [ada, ben] = class.marks(["ada.sh", "ben.py"]);
    ada.verdict("accepted");
    ben.verdict("wall_time");

    // Under a ceiling, a pass stands, and a time-out is not the student's fault.
    let class = class.with("cy.sh", "echo ok");
    let daemon = Daemon::start("[ceiling]\nwall = '1s'");
    let run = execute(&mut class.command(&daemon, "--format json ada.sh cy.sh"));
    mark_of(&run, "ada.sh").has("status", "ungradable").says("above this host's ceiling");
    mark_of(&run, "cy.sh").verdict("accepted");

    class.write("a/tests/1.out", "other");
    class.ungradable("cy.sh").says("fails '1' too");
    class.write("a/assignment.toml", "limits = { wall = '0.5x' }");
    class.run("--check").exits(71).complains("from 1x to 1000x");
}

#[test]
fn function_tests_get_the_multiple_of_the_slowest() {
    let class = Class::new("limits = { wall = '2x' }")
        .with("a/tests/test_it.py", "def test_it(student): assert student.call('f')")
        .with("a/solution.py", "def f(): return True")
        .with("ada.py", "import time\ndef f(): return not time.sleep(8)")
        .with("ben.py", "def f(): return 1");
    assert_eq!(class.scores(["ada.py", "ben.py"]), [Some(0.0), Some(1.0)]);
}
