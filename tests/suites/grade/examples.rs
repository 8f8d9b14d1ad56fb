//! The example assignments do what the manual says of them.

use jaild_tests::{Daemon, Run, execute};

use crate::class::mark_of;

fn grade(example: &str, words: &str) -> Run {
    let folder = format!("{}/../examples/assignments/{example}", env!("CARGO_MANIFEST_DIR"));
    let mut command = Daemon::shared().jailctl();
    execute(command.args(["grade", "."]).args(words.split(' ')).current_dir(folder))
}

#[test]
fn python_cases() {
    grade("sum", "--check").exits(0).complains("as they should: 1");
    let run = grade("sum", "--format json submissions/ada.py submissions/ben.py submissions/cy.py");
    mark_of(run.exits(0), "ada.py").verdict("accepted").has("score", 4);
    mark_of(&run, "ben.py").has("score", 1).has("cases.1.message", "Line 1: expected 5, got 4");
    let cy = mark_of(&run, "cy.py");
    cy.check(cy.get("cases.0.message").to_string().contains("prompt"), "a word on prompts");
}

#[test]
fn c_with_a_makefile() {
    let check = grade("stack", "--check --format json");
    check
        .exits(0)
        .complains("as they should: 2")
        .check(!check.err().contains("leaving"), "no note");
    mark_of(&check, "wrong/leaves-early.c").has("score", 0);
    let run = grade("stack", "--format json submissions/ada submissions/ben submissions/cy");
    mark_of(run.exits(0), "ada").verdict("accepted").has("score", 5);
    mark_of(&run, "ben").verdict("wrong_answer").has("score", 1);
    mark_of(&run, "cy").verdict("compile").says("stack.c:4");
}

#[test]
fn notebooks() {
    grade("rainfall", "--check").exits(0).complains("as they should: 1");
    let run = grade("rainfall", "--format json submissions/ada.ipynb submissions/ben.ipynb");
    mark_of(run.exits(0), "ada.ipynb").verdict("accepted").has("score", 3);
    let ben = mark_of(&run, "ben.ipynb");
    let lost = ben.has("score", 2).get("cases.1").to_string();
    ben.check(lost.contains("Cell 2 failed"), "the cell that failed");
}

#[test]
fn java_with_junit() {
    grade("fraction", "--check").exits(0).complains("as they should: 2");
    let run = grade("fraction", "--format json submissions/ada submissions/ben submissions/cy");
    mark_of(run.exits(0), "ada").verdict("accepted").has("score", 10);
    mark_of(&run, "ben").verdict("exit").has("score", 7);
    // Only the tests that call the missing method fail to compile.
    let cy = mark_of(&run, "cy");
    cy.verdict("compile").has("score", 2);
    cy.check(cy.get("cases.0.message").to_string().contains("method plus"), "what is missing");
}
