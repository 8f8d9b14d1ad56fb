//! A class is never taken for one student, nor one student for a class.

use jaild_tests::Value;

use crate::class::{Class, lines};

pub const ADA: &str = "Ada King_11_assignsubmission_file/main.sh";
pub const BEN: &str = "Ben Noyce_12_assignsubmission_file/main.sh";
const RIGHT: &str = "echo 1";
const WRONG: &str = "echo 2";

fn class() -> Class {
    let class = Class::new("").case("1", "", "1").with("late.sh", RIGHT);
    zip(&class, "moodle.zip", &[(ADA, RIGHT), (BEN, WRONG)]);
    class
}

fn folder(class: &Class, name: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(file, text)| class.write(&format!("{name}/{file}"), text));
}

pub fn zip(class: &Class, name: &str, files: &[(&str, &str)]) {
    folder(class, "packing", files);
    let script =
        format!("mkdir -p $(dirname {name}); cd packing; python3 -m zipfile -c ../{name} *");
    class.0.sh(&format!("{script}; rm -r ../packing")).exits(0);
}

/// Each row's name, with its score or else its status.
pub fn scores(rows: &[Value]) -> String {
    let row = |row: &Value| {
        let score = if row["score"].is_null() { &row["status"] } else { &row["score"] };
        format!("{}={score}", row["submission"]).replace('"', "")
    };
    rows.iter().map(row).collect::<Vec<_>>().join(" ")
}

/// In the order of the names.
#[track_caller]
fn graded(class: &Class, words: &str) -> String {
    let mut rows = lines(&class.run(&format!("--format json {words}")).exits(0).stdout);
    rows.sort_by_key(|row| row["submission"].to_string());
    scores(&rows)
}

#[test]
fn a_download_beside_a_late_file_is_split_once_that_is_stated_or_known() {
    let (class, all) = (class(), "Ada King_11=1 Ben Noyce_12=0 late.sh=1");
    assert_eq!(graded(&class, "moodle.zip late.sh"), "late.sh=1 moodle.zip=needs_review");
    class.run("moodle.zip late.sh").complains("name it with --class 'moodle.zip'");
    assert_eq!(graded(&class, "--class moodle.zip late.sh"), all);
    assert_eq!(graded(&class, "--bulk always moodle.zip late.sh"), all);
    graded(&class, "--resume m.jsonl moodle.zip");
    assert_eq!(graded(&class, "--resume m.jsonl moodle.zip late.sh"), all);

    class.0.sh("head -c -30 moodle.zip > cut.zip").exits(0);
    assert_eq!(graded(&class, "cut.zip late.sh"), "cut.zip=needs_review late.sh=1");
}

#[test]
fn a_late_file_inside_a_download_is_neither_lost_nor_marked_for_the_class() {
    let class = class();
    folder(&class, "in", &[(ADA, RIGHT), (BEN, WRONG)]);
    class.0.sh("cp moodle.zip in; mkdir both; cp moodle.zip late.sh both").exits(0);
    assert_eq!(graded(&class, "in"), "Ada King_11=1 Ben Noyce_12=0");
    zip(&class, "in/cy.zip", &[("main.sh", RIGHT)]);
    assert_eq!(graded(&class, "in"), "in=needs_review");
    assert_eq!(graded(&class, "--class in"), "Ada King_11=1 Ben Noyce_12=0 cy.zip=needs_review");
    assert_eq!(graded(&class, "both"), "both=needs_review");
}

#[test]
fn a_class_in_an_unknown_layout_gets_no_mark_until_it_is_stated() {
    let class = class();
    for (files, split) in [
        (&[("ada/main.sh", RIGHT), ("ben/main.sh", WRONG)][..], "ada=1 ben=0"),
        (&[("ada/main.sh", RIGHT), ("ben/x/hw.sh", WRONG), ("list.csv", "")], "ada=1 ben=0"),
        (&[("ada.sh", RIGHT), ("ben.sh", WRONG)], "ada.sh=1 ben.sh=0"),
        (&[("ada.sh", WRONG), ("ben/main.sh", RIGHT)], "ada.sh=0 ben=1"),
    ] {
        class.0.sh("rm -rf all all.zip").exits(0);
        folder(&class, "all", files);
        class.0.sh("python3 -m zipfile -c all.zip all").exits(0);
        for path in ["all", "all.zip"] {
            assert_eq!(graded(&class, path), format!("{path}=needs_review"), "{files:?}");
            assert_eq!(
                graded(&class, &format!("{path} late.sh")),
                format!("{path}=needs_review late.sh=1")
            );
            assert_eq!(graded(&class, &format!("--class {path}")), split);
        }
    }
    zip(&class, "zips/ada.zip", &[("main.sh", RIGHT)]);
    zip(&class, "zips/ben.zip", &[("hw.sh", WRONG)]);
    assert_eq!(graded(&class, "zips"), "zips=needs_review");
    assert_eq!(graded(&class, "--class zips"), "ada.zip=1 ben.zip=0");
    folder(&class, "flat", &["a.sh", "b.sh", "c.sh", "d.sh", "main.sh"].map(|name| (name, RIGHT)));
    assert_eq!(graded(&class, "flat"), "flat=needs_review");
    class.run("--class late.sh").exits(71).complains("an entry for each student");
}

#[test]
fn one_students_project_keeps_its_mark() {
    let class = class();
    let imports = "import board\nprint(board.ONE)";
    for (name, files) in [
        ("backup", &[("main.sh", RIGHT), ("old/main.sh", WRONG)][..]),
        (
            "modules",
            &[("game.py", imports), ("board.py", "ONE = 1"), ("test_game.py", "import game")],
        ),
        ("tested", &[("app/main.sh", RIGHT), ("tests/all.sh", WRONG)]),
        (
            "packages",
            &[
                (
                    "app/run.c",
                    "int one(void); int printf(const char *, ...); int main(void) { printf(\"%d\", one()); }",
                ),
                ("model/one.c", "int one(void) { return 1; }"),
            ],
        ),
    ] {
        folder(&class, name, files);
        assert_eq!(graded(&class, name), format!("{name}=1"));
    }
    class.write("a/assignment.toml", "run = 'sh part1/main.sh'");
    folder(&class, "parts", &[("part1/main.sh", RIGHT), ("part2/main.sh", WRONG)]);
    assert_eq!(graded(&class, "parts"), "parts=1");
}

#[test]
fn a_downloads_entries_named_one_by_one_are_put_together() {
    let class = class();
    let files = [
        ("kingada_101_5001_main.py", "import util"),
        ("kingada_101_5002_util.py", "print(1)"),
        ("noyceben_102_5003_main.py", "print(2)"),
    ];
    folder(&class, "in", &files);
    let paths = files.map(|(name, _)| format!("in/{name}")).join(" ");
    assert_eq!(
        graded(&class, &format!("{paths} late.sh")),
        "kingada_101=1 late.sh=1 noyceben_102=0"
    );
}

#[test]
fn a_students_zip_replaces_nobodys_mark_or_page() {
    let class = class();
    let keep = "--resume m.jsonl --out m.jsonl --feedback pages";
    class.run(&format!("{keep} moodle.zip")).exits(0);
    let (rows, page) = (class.0.read("m.jsonl"), class.0.read("pages/Ada King_11.html"));
    zip(&class, "late/moodle.zip", &[(ADA, WRONG), (BEN, WRONG)]);
    zip(&class, "eve.zip", &[("Ada K_11_assignsubmission_file/main.sh", WRONG)]);
    for forged in ["late/moodle.zip", "eve.zip"] {
        class.run(&format!("{keep} {forged}")).exits(0).complains("already has a mark from");
        assert!(class.0.read("m.jsonl").starts_with(&rows));
        assert_eq!(class.0.read("pages/Ada King_11.html"), page);
    }
    let others = "Ada King_11=1 Ben Noyce_12=0 eve.zip=needs_review";
    assert_eq!(graded(&class, "--resume m.jsonl eve.zip moodle.zip"), others);
    assert_eq!(
        graded(&class, "eve.zip moodle.zip"),
        "eve.zip=needs_review moodle.zip=needs_review"
    );

    // A newer download does replace them: under its old name, or once it is stated.
    zip(&class, "moodle.zip", &[(ADA, RIGHT), (BEN, RIGHT)]);
    assert_eq!(graded(&class, "--resume m.jsonl moodle.zip"), "Ada King_11=1 Ben Noyce_12=1");
    let newer = graded(&class, "--resume m.jsonl --class late/moodle.zip");
    assert_eq!(newer, "Ada King_11=0 Ben Noyce_12=0");
}

#[test]
fn a_platforms_one_submission_is_never_split_or_held() {
    let class = class();
    // Two files called `main` would be equally likely to start the program.
    zip(&class, "moodle.zip", &[(ADA, RIGHT), (&BEN.replace("main", "other"), WRONG)]);
    let results = |words: &str| lines(&class.run(words).exits(0).stdout).remove(0);
    assert_eq!(results("moodle.zip --format gradescope")["score"], 1.0);
    assert_eq!(results("moodle.zip --format prairielearn")["score"], 1.0);
    assert_eq!(graded(&class, "moodle.zip --bulk never"), "moodle.zip=1");

    class.run("moodle.zip late.sh --feedback each --feedback-format prairielearn").exits(0);
    let held = lines(&class.0.read("each/moodle.zip.json")).remove(0);
    assert!(held["format_errors"][0].as_str().unwrap().contains("your own files"), "{held}");
}

#[test]
fn a_named_link_is_followed_unless_it_leads_to_anothers_work() {
    let class = class().with("a/solution.sh", RIGHT).with("ben/main.sh", RIGHT).with("secret", "x");
    let links = "ln -s late.sh file.sh; ln -s ben folder; ln -s moodle.zip all.zip
        ln -s a/solution.sh cheat.sh; ln -s secret leak.sh; ln -s absent lost.sh";
    class.0.sh(links).exits(0);
    assert_eq!(graded(&class, "file.sh folder"), "file.sh=1 folder=1");
    assert_eq!(graded(&class, "all.zip"), "Ada King_11=1 Ben Noyce_12=0");
    assert_eq!(
        graded(&class, "cheat.sh file.sh late.sh leak.sh lost.sh"),
        "cheat.sh=needs_review file.sh=needs_review late.sh=1 leak.sh=needs_review lost.sh=needs_review"
    );
}
