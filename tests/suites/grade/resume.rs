//! `--resume`, and interruptions.

use jaild_tests::{Background, Daemon, Signal, Value, eventually};

use crate::class::{Class, lines};
use crate::icpc::Package;
use crate::splitting::{ADA, BEN, scores, zip};

/// An assignment whose message differs on every run.
const CLOCK: &str = "date +%s%N";
const BOTH: &str = "--resume m.jsonl --out m.jsonl";

fn class() -> Class {
    Class::new("").case("1", "", "1").with("ada.sh", CLOCK).with("ben.sh", format!("{CLOCK} #"))
}

fn saved(class: &Class) -> Vec<Value> {
    lines(&class.0.read("m.jsonl"))
}

#[test]
fn only_what_has_changed_is_graded_again() {
    let class = class();
    let again = |submissions: &str| {
        class.run(&format!("{BOTH} {submissions}")).exits(0);
        saved(&class)
    };
    let first = again("ada.sh ben.sh");
    class.write("a/notes.txt", "no part of the grading");
    assert_eq!(again("ada.sh ben.sh"), first);

    class.write("ben.sh", "echo 1");
    let second = again("ben.sh");
    assert_eq!((second.len(), &second[0], &second[1]["score"]), (2, &first[0], &1.into()));

    class.write("a/tests/1.out", "2");
    let third = again("ada.sh ben.sh");
    assert!(third.len() == 2 && third[0] != first[0] && third[1]["score"] == 0, "{third:?}");
}

#[test]
fn a_torn_line_or_a_broken_assignment_loses_no_mark() {
    let class = class();
    class.run(&format!("{BOTH} ada.sh ben.sh")).exits(0);
    let (first, bytes) = (saved(&class), class.0.read("m.jsonl"));
    class.write("m.jsonl", &bytes[..bytes.len() - 20]);
    class.write("a/assignment.toml", "oops");
    class.run(&format!("{BOTH} ada.sh ben.sh")).exits(71);
    class.write("a/assignment.toml", "");
    class.run(&format!("{BOTH} ada.sh ben.sh")).exits(0);
    let last = saved(&class);
    assert_eq!((last.len(), &last[0], &last[1]["status"]), (2, &first[0], &"graded".into()));
}

#[test]
fn a_file_that_holds_something_else_is_left_alone() {
    let class = class().with("book.csv", "name,score");
    class.run("--resume book.csv ada.sh").exits(71).complains("is not a mark");
    class
        .run("--resume book.csv --out ./book.csv --format csv ada.sh")
        .exits(71)
        .complains("would replace");
    assert_eq!(class.0.read("book.csv"), b"name,score");
}

#[test]
fn what_only_resembles_a_file_of_marks_is_left_alone() {
    let class = class();
    for text in ["{\"submission\":\"ada.sh\",\"grade\":\"A\"}\n", "{", "\0\0binary", "{\"sub"] {
        class.write("m.jsonl", text);
        class
            .run(&format!("{BOTH} ada.sh"))
            .exits(71)
            .complains("line 1 of 'm.jsonl' is not a mark");
        assert_eq!(class.0.read("m.jsonl"), text.as_bytes());
    }
    class.run("--resume a/tests/1.in ada.sh").exits(71).complains("which this command reads");
    assert_eq!(class.0.read("a/tests/1.in"), b"");
}

#[test]
fn two_paths_of_one_name_keep_a_row_each() {
    let class = class().with("ada/main.sh", "echo 1").with("ben/main.sh", "echo 2");
    for words in ["ada/main.sh", "ben/main.sh", "./ada/main.sh ben/main.sh", "ben/../ben/main.sh"] {
        class.run(&format!("{BOTH} {words}")).exits(0);
    }
    assert_eq!(scores(&saved(&class)), "main.sh=1 ben/main.sh=0");
}

#[test]
fn a_submissions_last_line_is_its_newest_mark_and_no_line_is_repeated() {
    let class = class().with("twin.sh", "echo 1");
    for program in ["echo 1", "echo 1", "echo 2", "echo 1"] {
        class.write("ada.sh", program);
        class.run("--resume m.jsonl --jobs 1 ada.sh twin.sh").exits(0);
    }
    let mut rows = saved(&class);
    rows.sort_by_key(|row| row["submission"].to_string());
    assert_eq!(scores(&rows[rows.len() - 1..]), "twin.sh=1");
    assert!(scores(&rows).ends_with("ada.sh=0 ada.sh=1 twin.sh=1"), "{rows:?}");
}

/// A file that jailctl 0.1.0 wrote, from a download of Ada and Ben, `late.sh`, `bad.rar`, and three
/// tries of `cy.sh`.
#[test]
fn a_file_from_the_first_release_loses_no_row() {
    let released = include_str!("released.jsonl");
    let class = class().with("m.jsonl", released).with("cy.sh", "echo 1");
    let before = saved(&class);
    class.write("a/assignment.toml", "oops");
    class.run(&format!("{BOTH} cy.sh")).exits(71);
    assert!(
        class
            .0
            .read("m.jsonl")
            .starts_with(released.rsplit_once("{\"submission").unwrap().0.as_bytes())
    );
    class.write("a/assignment.toml", "# changed");
    class.run(&format!("{BOTH} cy.sh")).exits(0);
    assert_eq!(saved(&class)[..4], before[..4]);

    zip(&class, "forged.zip", &[("Ada King_11_assignsubmission_file/main.sh", "echo 2")]);
    class.run(&format!("{BOTH} forged.zip")).exits(0).complains("already has a mark");
    zip(&class, "moodle.zip", &[(ADA, "echo 1"), (BEN, "echo 1")]);
    class.run(&format!("{BOTH} moodle.zip")).exits(0);
    assert_eq!(
        scores(&saved(&class)),
        "late.sh=1 bad.rar=0 cy.sh=1 forged.zip=needs_review Ada King_11=1 Ben Noyce_12=1"
    );
}

#[test]
fn an_interruption_keeps_what_is_graded() {
    let class = class().with("slow.sh", "sleep 9");
    let words = "--resume m.jsonl --out book.json --jobs 1 ada.sh slow.sh";
    let mut grading = Background::start(&mut class.command(Daemon::shared(), words));
    let journal = class.0.path("m.jsonl");
    eventually("the first mark", || std::fs::read(&journal).is_ok_and(|it| it.ends_with(b"\n")));
    class.run("--resume m.jsonl ada.sh").exits(71).complains("is using");
    grading.signal(Signal::INT);
    grading.finish().exits(71).complains("interrupted");
    let book = lines(&class.0.read("book.json"));
    let [saved] = &saved(&class)[..] else { panic!("only Ada has a mark") };
    assert_eq!((&book[0]["cases"], &book[1]["status"]), (&saved["cases"], &"ungradable".into()));
}

#[test]
fn an_interruption_removes_a_packages_temporary_folder() {
    let package = Package::new("").with("submissions/accepted/slow.sh", "sleep 9");
    package
        .0
        .sh("mkdir tmp; cp p/submissions/accepted/slow.sh .; python3 -m zipfile -c p.zip p")
        .exits(0);
    let left = || std::fs::read_dir(package.0.path("tmp")).unwrap().count();
    for (words, signal, status) in [("slow.sh", Signal::INT, 71), ("--check", Signal::TERM, -15)] {
        let daemon = Daemon::start("");
        let mut jailctl = daemon.jailctl();
        jailctl.args(["grade", "p.zip", words]).current_dir(package.0.root());
        let mut grading = Background::start(jailctl.env("TMPDIR", package.0.path("tmp")));
        eventually("the program runs", || !daemon.builder().tree_named("sleep").is_empty());
        assert_eq!(left(), 1);
        grading.signal(signal);
        grading.finish().exits(status);
        assert_eq!(left(), 0, "{words}");
    }
}
