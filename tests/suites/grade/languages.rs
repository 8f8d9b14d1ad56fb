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
fn a_stray_file_of_a_later_group_of_languages_changes_no_mark() {
    let class = Class::new("")
        .case("1", "", "3")
        .with("ada/sum.py", "print(3)")
        .with("ada/main.sql", "SELECT 4;")
        .with("ada/main.ts", "console.log(4)")
        .with("ben/sum.R", "cat(3)")
        .with("ben/main.sql", "SELECT 4;");
    assert_eq!(class.scores(["ada", "ben"]), [Some(1.0); 2]);
}

#[test]
fn a_csharp_haskell_or_typescript_program_is_found_among_its_modules() {
    let class = Class::new("")
        .case("1", "", "3")
        .with("ada/Answer.cs", "// Main calls this.\nclass Maths { public const int MainN = 3; }")
        .with(
            "ada/Program.cs",
            "class P { static void Main () { System.Console.Write(Maths.MainN); } }",
        )
        .with("ben/Answer.hs", "module Answer where\nn = 3")
        .with("ben/Lab.hs", "module Main (main) where\nimport Answer\nmain = print n")
        .with("cy/answer.ts", "export const n = 3;")
        .with("cy/lab.ts", "import { n } from './answer';\nconsole.log(n);\nexport {};");
    assert_eq!(class.scores(["ada", "ben", "cy"]), [Some(1.0); 3]);
}

#[test]
fn a_query_is_marked_on_the_tables_that_each_case_makes() {
    let class = Class::new("")
        .case("1", "CREATE TABLE t(a);\r\nINSERT INTO t VALUES (1), (2);", "3")
        .with("ada.sql", "SELECT sum(a) FROM t")
        .with("ben.sql", "SELECT sum(a) FROM t; SELECT b FROM t;");
    assert_eq!(class.scores(["ada.sql", "ben.sql"]), [Some(1.0), Some(0.0)]);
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
