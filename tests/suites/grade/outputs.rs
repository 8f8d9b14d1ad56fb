//! No report destroys an input, and no failure an earlier report.

use jaild_tests::{Background, Daemon, Signal, eventually};

use crate::class::lines;
use crate::reports::{course, run, shell, text};
use crate::splitting::scores;

const REPORTS: &str = "--out marks.csv --feedback pages";
const KEEP_COPIES: &str = "cp marks.csv old.csv; cp -r pages old";
const COMPARE: &str = "cmp marks.csv old.csv; diff -r pages old";

#[test]
fn an_output_that_would_replace_an_input_is_refused() {
    let course = course();
    let set_up =
        "mkdir cy pages; cp ada.sh cy/main.sh; cp ada.sh hw/solution.sh; echo x > cy/ada.sh.html
        ln -s ada.sh soft; ln hw/tests/01.out hard; ln bob.sh pages/ada.sh.html
        mv hw/tests/02.out answer; ln -s ../../answer hw/tests/02.out
        mkdir -p in/A_1_assignsubmission_file; cp ada.sh in/A_*/; python3 -m zipfile -c in.zip in";
    course.sh(set_up).exits(0);
    let contents = || course.sh("find . -type f | sort | xargs sha1sum").out();
    let before = contents();
    for words in [
        "ada.sh --out soft",
        "soft --out ada.sh",
        "ada.sh --out hard",
        "ada.sh --out answer",
        "ada.sh --out hw/assignment.toml",
        "cy --out hw/solution.sh",
        "cy --out cy/main.sh",
        "in --out in/A_1_assignsubmission_file/ada.sh",
        "in.zip --out ./in/../in.zip",
        "ada.sh cy --feedback cy",
        "ada.sh bob.sh --feedback pages",
        "--check --out hw/tests/01.in",
        "ada.sh --time-limit 1 --format gradescope --out hw/tests/01.in",
    ] {
        run(&course, &format!("$GRADE {words}")).exits(71).complains("would replace");
        assert_eq!(contents(), before, "{words}");
    }
    run(&course, "$GRADE --out ada.sh bob.sh").exits(71).complains("looks like a submission");
    run(&course, "$GRADE ada.sh --out marks.XLSX").exits(71).complains("--out with .csv");
    assert_eq!(contents(), before);

    // Neither an assignment's nor a download's folder is read whole, and a student's link never.
    let beside =
        "$GRADE in --out in/marks.csv; $GRADE cy --out hw/marks.csv; ln -sf ../hw/marks.csv cy";
    run(&course, &format!("set -e; {beside}; {beside}")).exits(0);
    run(&course, "ln -s . eve; $GRADE ada.sh eve --out hw/marks.csv").exits(0);
}

#[test]
fn two_outputs_that_name_one_file_are_refused() {
    for words in ["--out pages/ada.sh.html", "--resume pages/../pages/ada.sh.html"] {
        run(&course(), &format!("mkdir pages; $GRADE ada.sh --feedback pages {words}"))
            .exits(71)
            .complains("would both write");
    }
}

#[test]
fn a_rerun_that_fails_keeps_the_gradebook_and_the_pages() {
    for out in ["", "--format json"] {
        let (course, grade) = (course(), format!("$GRADE ada.sh bob.sh {REPORTS} {out}"));
        run(&course, &format!("{grade}; {KEEP_COPIES}; echo oops > hw/assignment.toml; {grade}"))
            .exits(71)
            .complains("what was in 'marks.csv' is kept");
        course.sh(COMPARE).exits(0);
        run(&course, &format!("echo > hw/assignment.toml; cp ada.sh bob.sh; {grade}")).exits(0);
        course.sh("cmp -s marks.csv old.csv || cmp -s pages/bob* old/bob*").exits(1);
        course.sh("ls -A | xargs").prints("ada.sh bob.sh hw marks.csv old old.csv pages slow.sh\n");
    }
}

#[test]
fn a_platform_never_gets_an_earlier_answer() {
    let grade = "$GRADE ada.sh --format gradescope --out results.json";
    let course = course();
    run(&course, &format!("{grade}; echo oops > hw/assignment.toml; {grade}")).exits(71);
    assert!(text(&course, "results.json").contains("no mark yet"));
}

#[test]
fn a_signal_keeps_the_earlier_reports_and_the_finished_marks() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (course, daemon) = (course(), Daemon::start("slots = 8"));
        let grade = format!("$GRADE ada.sh bob.sh {REPORTS}");
        run(&course, &format!("{grade}; {KEEP_COPIES}; cp bob.sh ada.sh; cp slow.sh bob.sh"))
            .exits(0);
        // The tests themselves may run under `nohup`.
        let script = format!("exec env --default-signal=HUP {grade}");
        let mut grading = Background::start(&mut shell(&course, &daemon, &script));
        let saved = || std::fs::read(course.path("marks.unfinished.jsonl")).unwrap_or_default();
        eventually("Ada's mark", || saved().ends_with(b"\n"));
        grading.signal(signal);
        grading.finish().exits(71).complains("add --resume 'marks.unfinished.jsonl'");
        course.sh(COMPARE).exits(0);

        let finished = lines(&saved()).remove(0);
        let resumed = run(&course, "$GRADE ada.sh --resume marks.unfinished.jsonl --format json");
        assert_eq!(lines(&resumed.exits(0).stdout)[0]["cases"], finished["cases"]);
    }
}

#[test]
fn a_full_disk_keeps_the_earlier_reports_and_the_finished_marks() {
    // There is room for the marks and for one more page, but not for two.
    let script = format!(
        "mount -t tmpfs -o size=1m none small; cd small; cp -r ../hw ../*.sh .
        $GRADE ada.sh bob.sh {REPORTS}; {KEEP_COPIES}; cp bob.sh ada.sh
        cp pages/bob.sh.html room; head -c 4096 /dev/zero >> room; cat /dev/zero > filler; rm room
        $GRADE ada.sh bob.sh {REPORTS}; echo $?; {COMPARE}; cp marks.unfinished.jsonl .."
    );
    let course = course();
    run(&course, &format!("mkdir small; unshare -m sh -c '{script}'"))
        .prints("71\n")
        .complains("the disk is full");
    assert_eq!(lines(&course.read("marks.unfinished.jsonl")).len(), 2);
}

#[test]
fn a_class_that_is_held_for_review_does_not_take_the_gradebook_with_it() {
    let script = "mkdir all; cp ada.sh bob.sh all; $GRADE all/* --out marks.json; $GRADE all --out marks.json";
    let course = course();
    run(&course, script).exits(0).complains("the earlier report is now 'marks.earlier.json'");
    assert_eq!(scores(&lines(&course.read("marks.earlier.json"))), "ada.sh=2 bob.sh=0");
    assert_eq!(scores(&lines(&course.read("marks.json"))), "all=needs_review");
}
