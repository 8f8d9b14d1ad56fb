//! What an instructor is told where a command works, but perhaps not as it was meant.

use crate::class::{Class, mark_of};

fn class() -> Class {
    Class::new("").case("1", "", "1").with("all/ada.sh", "echo 1").with("all/ben.sh", "echo 2")
}

#[test]
fn a_skipped_test_is_named() {
    let skipped = "import pytest\n@pytest.mark.skip\ndef test_later(student): pass\n";
    let class = Class::new("").with("a/tests/test_it.py", skipped).with("main.py", "f = lambda: 1");
    class.run("--check").exits(71).complains("skips every test");
    class.write(
        "a/tests/test_it.py",
        format!("{skipped}def test_f(student): assert student.call('f') == 2"),
    );
    let run = class.run("--format json main.py");
    run.exits(0).complains("It skips 1: tests/test_it.py::test_later");
    let mark = mark_of(&run, "main.py");
    let message = mark.has("max_score", 1).get("cases.0.message").to_string();
    // From version 8, pytest leaves out a method's object.
    assert!(message.replace("student.", "").contains("1 = call('f')"), "{message}");
}

#[test]
fn cases_without_an_assignment_file_get_the_cure() {
    let class = class();
    class.0.sh("rm a/assignment.toml").exits(0);
    class.run("--check").exits(71).complains("create assignment.toml there");
}
