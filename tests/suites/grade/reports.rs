//! Reports as `jailctl grade` delivers them: to files, pipes and terminals.

use jaild_tests::{Background, Daemon, Folder, Run, binary, eventually, execute, under};

/// `ada.sh` is right, and `bob.sh` echoes its input. All of the hidden case says SECRET.
pub fn course() -> Folder {
    Folder::made_by(
        r#"mkdir -p hw/tests
        printf '[limits]\nwall = "5m"\n[[case]]\nname = "02"\nhidden = true\n' > hw/assignment.toml
        echo open > hw/tests/01.in; echo OPEN > hw/tests/01.out
        echo SECRETin > hw/tests/02.in; echo SECRETIN > hw/tests/02.out
        echo 'tr a-z A-Z' > ada.sh
        echo 'read -r line; echo "$line"; printf "$line\033[2J" >&2' > bob.sh
        echo 'sleep 200' > slow.sh"#,
    )
}

/// A shell in which `$GRADE` is `jailctl grade hw`.
pub fn shell(course: &Folder, daemon: &Daemon, script: &str) -> std::process::Command {
    let grade = format!("{} --socket {} grade hw", binary("jailctl"), daemon.socket());
    let mut command = under(&["sh", "-c"], script);
    command
        .current_dir(course.root())
        .env("GRADE", grade)
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    command
}

#[track_caller]
pub fn run(course: &Folder, script: &str) -> Run {
    execute(&mut shell(course, Daemon::shared(), script))
}

pub fn text(course: &Folder, name: &str) -> String {
    String::from_utf8(course.read(name)).unwrap()
}

#[test]
fn one_run_gives_the_staff_everything_and_students_nothing_hidden() {
    let course = course();
    let graded =
        run(&course, "$GRADE ada.sh bob.sh --format html --out class.html --feedback each");
    graded.exits(0).prints("").check(graded.stderr.is_empty(), "no bar without a terminal");
    assert!(text(&course, "class.html").contains("SECRETin"));
    let page = text(&course, "each/bob.sh.html");
    assert!(
        page.contains("OPEN") && !page.contains("SECRET") && !page.contains("ada.sh"),
        "{page}"
    );
    for format in ["junit", "gradescope", "prairielearn", "table --for-students"] {
        let graded = run(&course, &format!("$GRADE bob.sh --format {format}"));
        let out = graded.exits(0).out();
        graded.check(out.contains("OPEN") && !out.contains("SECRET"), "only the open case");
    }
}

#[test]
fn what_cannot_be_reported_is_refused_before_grading() {
    let course = course();
    course.write("old", "old marks");
    for (options, cause) in [
        ("--out missing/marks.csv", "its folder does not exist"),
        ("--out hw", "that is a folder"),
        ("--feedback ada.sh", "can't write feedback into the folder"),
        ("--format pdf", "choose one of table, json"),
        ("--format gradescope --out old", "--feedback DIR --feedback-format gradescope"),
        ("--format prairielearn --out old", "describes one submission, and there are 2"),
    ] {
        // Grading the slow submission would exceed the test's timeout.
        run(&course, &format!("exec $GRADE slow.sh ada.sh {options}")).exits(71).complains(cause);
    }
    assert_eq!(text(&course, "old"), "old marks");
}

#[test]
fn a_finished_report_replaces_the_old_file_and_keeps_its_mode_and_links() {
    let script = "umask 022; echo old > marks; chmod 600 marks; ln -s marks link; exec 3< marks
        $GRADE ada.sh --format csv --out link
        cat <&3; stat -c %a marks; tail -n 1 marks; ls -A | xargs";
    let expected =
        "old\n600\nada.sh,,,2,2,graded,accepted,1,1\r\nada.sh bob.sh hw link marks slow.sh\n";
    run(&course(), script).exits(0).prints(expected);
}

#[test]
fn a_json_line_comes_at_once_and_an_unfinished_report_leaves_the_old_one() {
    let (course, daemon) = (course(), Daemon::start("slots = 8"));
    course.write("old.csv", "old marks");
    let start = |options| {
        Background::start(&mut shell(
            &course,
            &daemon,
            &format!("exec $GRADE ada.sh slow.sh {options}"),
        ))
    };
    let mut piped = start("--format json");
    let gradebook = start("--format csv --out old.csv --feedback each");
    let has_ada =
        |name| std::fs::read_to_string(course.path(name)).is_ok_and(|t| t.contains("ada.sh"));
    eventually("Ada's mark", || {
        piped.so_far().out().contains("ada.sh")
            && has_ada("old.unfinished.jsonl")
            && has_ada("each/ada.sh.html")
    });
    assert!(!piped.has_ended());
    drop((piped, gradebook));
    assert_eq!(text(&course, "old.csv"), "old marks");
    assert_eq!(text(&course, "old.unfinished.jsonl").lines().count(), 1);
}

#[test]
fn a_full_disk_and_a_closed_pipe_are_errors() {
    let course = course();
    for format in ["json", "csv"] {
        let grade = format!("$GRADE ada.sh --format {format}");
        run(&course, &format!("{grade} > /dev/full")).exits(71).complains("the disk is full");
        let closed = format!("rm -f pipe; mkfifo pipe; exec 3<> pipe 4> pipe 3<&-; {grade} >&4");
        run(&course, &closed).exits(71).complains("the pipe was closed");
    }
    let fills = "mount -t tmpfs -o size=8k none small; echo old > small/marks
        $GRADE bob.sh --format html --out small/marks; echo $?; ls -A small; cat small/marks";
    let filled = run(&course, &format!("mkdir small; unshare -m sh -c '{fills}'"));
    filled.prints("71\nmarks\nold\n").complains("the disk is full");
}

#[test]
fn a_terminal_gets_a_bar_and_colour_but_none_of_a_students_escapes() {
    let on_terminal =
        r#"TERM=xterm python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' $GRADE bob.sh"#;
    let shown = run(&course(), on_terminal);
    let out = shown.out();
    let after_bar = out.rsplit_once("#] 1/1 graded").unwrap_or_default().1.trim_start_matches(' ');
    shown.check(after_bar.starts_with("\r\x1b[2K"), "a full bar, which is then erased");
    shown.check(out.contains("\x1b[31mwrong answer"), "a red verdict");
    shown.check(out.contains("[2J") && !out.contains("\x1b[2J"), "the escape as text");
}

#[test]
fn the_reason_that_students_are_not_told_goes_to_stderr() {
    let graded = run(&course(), "rm hw/tests/01.out; $GRADE ada.sh --format gradescope");
    let out = graded.exits(71).complains("01.out").out();
    graded.check(out.contains("could not be graded") && !out.contains("score"), "no score");
}
