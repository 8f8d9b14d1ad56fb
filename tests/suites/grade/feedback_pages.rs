//! What a student is shown of a failed case, and how the class page groups failures.

use crate::class::Class;

fn says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in\n{text}"));
}

fn shown(class: &Class, words: &str) -> String {
    class.run(&format!("--for-students {words}")).exits(0).out().to_string()
}

#[test]
fn every_format_shows_a_visible_crash_and_nothing_of_a_hidden_one() {
    let manifest = "[[case]]\nname = 'open'\nargs = ['two words']\n\
                    [[case]]\nname = 'shut'\nhidden = true\nargs = ['SECRET']";
    let class = Class::new(manifest)
        .case("open", "marmalade\n", "MARMALADE\ntoast\n")
        .case("shut", "secret\n", "SECRET\nSECRET\n")
        .with("crash.py", "print(input().upper())\n1 / 0");
    for format in ["table", "json", "html", "junit", "gradescope", "prairielearn"] {
        let text = shown(&class, &format!("crash.py --format {format}"));
        says(&text, &["python3 crash.py ", "two words", "marmalade", "toast", "ZeroDivisionError"]);
        assert_eq!(text.matches("MARMALADE").count(), 2, "{text}");
        assert!(!text.to_lowercase().contains("secret"), "{text}");
    }
    says(&class.run("crash.py --format table").out(), &["crash.py SECRET", "1 | secret"]);
}

#[test]
fn long_texts_are_cut_around_the_difference_and_a_time_out_keeps_its_last_lines() {
    let numbers = |sign| String::from_iter((1..=900).map(|it| format!("{sign}{it}\n")));
    let class = Class::new("limits.wall = '1s'")
        .case("1", &format!("900\n{}", numbers("")), &numbers("-"))
        .with("slip.sh", "sed '1d; s/^500$/oops/; s/^/-/'")
        .with("hang.sh", "seq 100; sleep 9");
    let slip = shown(&class, "slip.sh --format table");
    says(&slip, &["> 500 | -500", "> 500 | -oops", "501 | 500", "(494 lines left out)"]);
    assert!(slip.lines().count() < 150, "{slip}");
    says(
        &shown(&class, "hang.sh --format table"),
        &[">   1 | 1", "(57 lines left out)", "100 | 100"],
    );
}

#[test]
fn a_frameworks_failing_line_comes_only_from_a_file_without_hidden_tests() {
    let test = |name: &str, value: u32| {
        format!(
            "public class {name} {{\n@org.junit.Test public void half() {{\n\
             org.junit.Assert.assertEquals(2,\nHalf.of({value}));\n}}\n}}"
        )
    };
    let manifest = "[[case]]\nname = 'unit'\nframework = 'junit4'\ntests = ['*Test.java']\n\
                    [[case]]\nname = 'unit/ShutTest.java'\nhidden = true";
    let class = Class::new(manifest)
        .with("a/OpenTest.java", test("OpenTest", 4))
        .with("a/ShutTest.java", test("ShutTest", 4711))
        .with(
            "ada.java",
            "class Half { static int of(int x) { throw new Error(\"ShutTest.java:4\"); } }",
        );
    let text = shown(&class, "ada.java --format table");
    says(&text, &["Failing line:", "assertEquals(2,", "Half.of(4));"]);
    assert!(!text.contains("4711"), "{text}");
}

#[test]
fn the_class_page_groups_the_same_output_and_the_same_error() {
    let class = Class::new("")
        .case("1", "1\n", "a\nb\n")
        .case("2", "2\n", "a\nc\n")
        .with("s/ada.py", "print('x'); print('y')")
        .with("s/ben.sh", "echo x; echo y")
        .with("s/cy.sh", "echo x; echo z")
        .with("s/di.py", "1 / 0")
        .with("s/ed.py", "\n\nx = 2 / 0")
        .with("s/flo.py", "[][0]");
    let run = class.run("--format html s/ada.py s/ben.sh s/cy.sh s/di.py s/ed.py s/flo.py");
    let page = run.exits(0).out();
    let alike = page.split("Failed in the same way").nth(1).unwrap().split("</section>").next();
    let groups = Vec::from_iter(alike.unwrap().split("<details").skip(1));
    assert_eq!(Vec::from_iter(groups.iter().map(|it| it.matches("href=").count())), [2, 2]);
    says(groups[0], &["wrong answer in 1 and 1 more case", "ada.py", "ben.sh"]);
    says(groups[1], &["ZeroDivisionError", "di.py", "ed.py"]);
}
