//! Courses with their own build and harness.

use jaild_tests::{Daemon, execute};

use crate::class::{Class, each, mark_of};

#[test]
fn the_overlay_wins_and_each_case_starts_from_what_the_build_left() {
    let class = Class::new("overlay = ['Makefile']\nbuild = 'make'\nrun = './prog'")
        .with("a/Makefile", "prog: prog.sh\r\n\tcp prog.sh prog\r\n\tchmod +x prog\r\n")
        .case("1", "", "0")
        .case("2", "", "0")
        .with("ada/prog.sh", "#!/bin/sh\r\nls | grep -c mark\r\ntouch mark\r\n")
        .with("ada/GNUmakefile", "all:\n\tfalse\n")
        .with("ada/prog", "\0stale")
        .with("ben/other.sh", "")
        .with("cy/prog.sh", "#!/bin/sh\nkill -SEGV $$");
    let [ada, ben, cy] = class.marks(["ada", "ben", "cy"]);
    ada.verdict("accepted").has("score", 2);
    ben.verdict("compile").says("prog.sh");
    cy.verdict("signal");
}

#[test]
fn a_junit_report_gives_a_mark_for_each_test_and_a_bad_one_fails() {
    let report = "<s><testcase name='a'/><testcase name='b'><failure message='no'/></testcase></s>";
    let class =
        Class::new("[[case]]\nname = 'u'\ncommand = 'sh t.sh'\njunit = 'r.xml'\npoints = 10")
            .with("half/t.sh", format!("echo \"{report}\" > r.xml; exit 1"))
            .with("brought/t.sh", "")
            .with("brought/r.xml", report)
            .with("cut/t.sh", "echo \"<s><testcase name='a'/>\" > r.xml")
            .with("link/t.sh", "ln -s /etc/passwd r.xml")
            .with("huge/t.sh", "head -c 9M /dev/zero > r.xml");
    let [half, bad @ ..] = class.marks(["half", "brought", "cut", "link", "huge"]);
    half.has("score", 5).has("cases.1.message", "no");
    assert_eq!(each(&half, "name"), "u/a u/b");
    for (mark, why) in bad.iter().zip(["not written", "cut short", "not written", "too large"]) {
        mark.has("score", 0).check(each(mark, "message").contains(why), why);
    }
}

#[test]
fn nothing_that_a_build_leaves_makes_it_ungradable() {
    let class = Class::new("build = 'sh b.sh'\nrun = 'true'").case("1", "", "");
    let class = class.with("fine/b.sh", "").with("big/b.sh", "head -c 2M /dev/zero > big");
    let class = class.with("sparse/b.sh", "truncate -s 20G hole");
    let class = class.with("names/b.sh", "seq -f %0250g 5000 | xargs touch");
    let daemon = Daemon::start("max_upload = '1M'");
    let run = execute(&mut class.command(&daemon, "--format json fine big sparse names"));
    mark_of(run.exits(0), "fine").verdict("accepted");
    assert!(each(mark_of(&run, "big").verdict("invalid"), "message").contains("do not fit"));
    mark_of(&run, "names").has("score", 0);
}

#[test]
fn a_build_or_harness_that_fails_the_reference_too_is_the_assignments_fault() {
    let class =
        Class::new("overlay = ['b', 'h']\nbuild = 'sh b'\ncase = [{name = 'u', command = 'sh h'}]");
    let class =
        class.with("a/b", "").with("a/h", "grep -q ok *.txt").with("a/solution/x.txt", "ok");
    let class = class.with("ada.txt", "no");
    class.marks(["ada.txt"])[0].verdict("exit");
    class.run("--check").exits(0).complains("is valid");

    class.write("a/h", "gerp -q ok *.txt");
    class.run("--check").exits(71).complains("fails the case u");
    class.write("a/b", "exit 2");
    class.ungradable("ada.txt").says("fails to build too");
}

#[test]
fn a_product_that_was_handed_in_is_built_again() {
    let script = "#!/bin/sh\necho handed in\n";
    let class = Class::new("overlay = ['Makefile']\nbuild = 'make'\nrun = './p; ./p.x; ./p.sh'")
        .with("a/Makefile", "all: p p.x p.sh\np p.x p.sh: p.c\n\techo echo 1 >$@; chmod +x $@\n")
        .case("1", "", "1\n1\n1")
        .with("ada/p.c", "")
        .with("ben/p.c", "\0");
    for name in ["ada/p", "ada/p.x", "ada/p.sh", "ben/p", "ben/p.x"] {
        class.write(name, script);
    }
    for mark in class.marks(["ada", "ben"]) {
        mark.verdict("accepted");
    }
}

#[test]
fn a_package_or_an_extension_in_upper_case_replaces_no_file_of_the_instructors() {
    for (key, place) in [
        ("files = ['util.py']", "a/util.py"),
        ("case = [{name = '1', files = ['util.py']}]", "a/util.py"),
        ("overlay = ['util.py']", "a/util.py"),
        ("helpers = ['util']", "a/tests/util.py"),
    ] {
        let class = Class::new(key).case("1", "", "ours").with(place, "print('ours')");
        let class = class.with("ada/main.py", "import util").with("ada/util.PY", "print('mine')");
        let class =
            class.with("ben/main.py", "import util").with("ben/util/__init__.py", "print('mine')");
        let verdict = if key.starts_with("helpers") { "invalid" } else { "accepted" };
        for mark in class.marks(["ada", "ben"]) {
            mark.verdict(verdict);
        }
    }
}

#[test]
fn a_hidden_junit_case_is_one_mark() {
    let case = "[[case]]\nname = 'u'\ncommand = 'cp t r'\njunit = 'r'\npoints = 10\nhidden = true";
    let report = "<s><testcase name='a'/><testcase name='b'><failure message='no'/></testcase></s>";
    let class = Class::new(case).with("half/t", report).with("all/t", "<testcase name='a'/>");
    let [half, all] = class.marks(["half", "all"]);
    assert_eq!(each(half.has("score", 5).has("cases.0.output", "b: no"), "name"), "u");
    all.verdict("accepted").has("score", 10);
    let shown = mark_of(&class.run("--format json --for-students half"), "half");
    assert_eq!(each(shown.has("score", 5), "name"), "Hidden case 1");

    let group = "[[group]]\nname = 'g'\ncases = ['u']\npoints = 4";
    class.write("a/assignment.toml", format!("{}\n{group}", case.replace("points = 10\n", "")));
    class.marks(["half"])[0].has("score", 0);
}

#[test]
fn a_broken_overlay_is_the_assignments_fault_however_it_is_started() {
    for start in ["run = 'sh main.sh'", "entry = 'main.sh'"] {
        let class = Class::new(&format!("overlay = ['main.sh']\n{start}")).case("1", "", "ok");
        let class = class.with("a/main.sh", "sh own.sh").with("a/solution/own.sh", "echo ok");
        let class = class.with("ada/own.sh", "echo no");
        class.marks(["ada"])[0].has("score", 0);
        for broken in ["exit 2", "kill -SEGV $$"] {
            class.write("a/main.sh", broken);
            class.ungradable("ada").says("the reference solution");
        }
    }
}

#[test]
fn the_links_that_a_build_makes_are_there_for_each_case() {
    let class = Class::new("build = 'sh b.sh'\nrun = 'cat lib/current; readlink lib'")
        .case("1", "", "7\nv1");
    let class =
        class.with("ada/b.sh", "mkdir v1; echo 7 > v1/seven; ln -s seven v1/current; ln -s v1 lib");
    class.marks(["ada"])[0].verdict("accepted");
}

#[test]
fn no_source_of_a_students_replaces_the_instructors_object() {
    let class = Class::new("overlay = ['Makefile', 'main.o']\nbuild = 'make'\nrun = './main'")
        .case("1", "", "7");
    let class = class
        .with("a/Makefile", "main: main.o own.o")
        .with("ada/own.c", "int own(void) { return 7; }");
    let class = class
        .with("ben/own.c", "")
        .with("ben/main.c", "#include <stdio.h>\nint main(void) { puts(\"7\"); }");
    class.write(
        "m.c",
        "#include <stdio.h>\nint own(void);\nint main(void) { printf(\"%d\", own()); }",
    );
    class.0.sh("cc -c m.c -o a/main.o").exits(0);
    assert_eq!(class.scores(["ada", "ben"]), [Some(1.0), Some(0.0)]);
}
