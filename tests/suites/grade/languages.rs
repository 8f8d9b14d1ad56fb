//! Which language a submission is in, where the assignment does not say.

use crate::class::Class;

#[test]
fn a_stray_octave_or_pascal_file_changes_no_mark() {
    let class = Class::new("")
        .case("1", "", "3")
        .with("ada/sum.py", "print(3)")
        .with("ada/data.m", "x = 1")
        .with("ada/site.pp", "node default {}")
        .with("ben/sum.py", "print(3)")
        .with("ben/main.m", "disp(4)")
        .with("cy/main.py", "print(3)")
        .with("cy/main.pas", "begin writeln(4) end.");
    for mark in class.marks(["ada", "ben", "cy"]) {
        mark.verdict("accepted");
    }
}

#[test]
fn an_octave_script_or_a_pascal_program_is_found_among_its_helpers() {
    let class = Class::new("")
        .case("1", "", "3")
        .with("ada/answer.m", "% The answer.\n\nfunction n = answer()\n  n = 3;\nend\n")
        .with("ada/lab1.m", "disp(answer())")
        .with("ben/answers.pas", "UNIT answers;\ninterface const n = 3; implementation end.")
        .with("ben/lab1.pas", "program lab1; uses answers; begin writeln(n) end.")
        .with("cy/lab1.pas", "begin writeln(n) end.");
    let [ada, ben, cy] = class.marks(["ada", "ben", "cy"]);
    ada.verdict("accepted");
    ben.verdict("accepted");
    cy.verdict("compile");
}
