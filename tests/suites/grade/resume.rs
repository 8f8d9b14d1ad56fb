//! `--resume`, and interruptions.

use jaild_tests::{Background, Daemon, Signal, Value, eventually};

use crate::class::{Class, lines};
use crate::icpc::Package;

/// No two runs of it give the same message.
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
    assert_eq!((&book[..1], &book[1]["status"]), (&saved(&class)[..], &"ungradable".into()));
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
