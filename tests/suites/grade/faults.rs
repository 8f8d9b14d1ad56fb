//! A fault of the assignment or the host is never a zero.

use jaild_tests::{Background, Daemon, Signal, execute};

use crate::class::{Class, mark_of};

#[test]
fn a_mistake_in_the_file_is_told_with_its_line() {
    let class = Class::new("").case("01", "1", "1").with("ada.sh", "cat");
    for (mistake, cause) in [
        ("langauge = 'c'", "unknown key `langauge`"),
        ("language = 'cobol'", "the languages are"),
        ("points = -1", "give a number from 0"),
        ("points = 'two'", "expected a number"),
        ("compare = 'fuzzy'", "give lines, tokens, unordered or exact"),
        ("limits = { memory = '99G' }", "ceiling"),
        ("limits = { wall = 0 }", "zero never means unlimited"),
        ("profile = 'nope'", "the profiles are"),
        ("overlay = ['Makefile']", "there is no 'Makefile'"),
        ("files = ['tests/01.in:../x']", "leads out"),
        ("checker = 'nope.py'", "there is no 'nope.py'"),
        ("helpers = ['nope']", "missing"),
        ("run = 'no-such-tool x'", "install it"),
        ("case = [{ name = '1', points = 2 }]", "has no answer"),
        ("case = [{ name = 'x*' }]", "the names are like '01'"),
        ("case = [{ name = '01', hiden = true }]", "unknown key `hiden`"),
        ("group = [{ name = 'g' }]", "has no case"),
    ] {
        class.write("a/assignment.toml", format!("# first line\n{mistake}\n"));
        class.ungradable("ada.sh").says("a/assignment.toml:2:").says(cause);
    }
}

#[test]
fn a_missing_file_of_a_case_is_named() {
    let class = Class::new("").with("ada.sh", "cat");
    class.ungradable("ada.sh").says("has no case");
    class.write("a/tests/1.in", "");
    class.ungradable("ada.sh").says("add 'a/tests/1.out'");
    class.run("--check").exits(71).complains("add 'a/tests/1.out'");
    let class = class.with("a/tests/1.out", "").with("a/tests/2.out", "");
    class.ungradable("ada.sh").says("add 'a/tests/2.in'");
}

#[test]
fn a_daemon_that_comes_back_costs_nothing_and_one_that_is_gone_gives_no_marks() {
    let class = Class::new("").case("1", "1", "1").with("ada.sh", "sleep 0.5; cat");
    let mut daemon = Daemon::start("");
    let mut grading = Background::start(&mut class.command(&daemon, "--format json ada.sh"));
    jaild_tests::eventually("the case's start", || {
        !daemon.builder().tree_named("sleep").is_empty()
    });
    daemon.signal(Signal::KILL);
    daemon.wait();
    daemon.restart();
    mark_of(grading.finish().exits(0), "ada.sh").verdict("accepted");

    daemon.signal(Signal::TERM);
    daemon.wait();
    let run = execute(&mut class.command(&daemon, "--format json ada.sh"));
    mark_of(run.exits(71), "ada.sh").has("status", "ungradable");
}

#[test]
fn a_mode_that_lets_nobody_read_is_the_students_fault_and_another_owner_is_not() {
    let class = Class::new("").case("1", "1", "1");
    for name in ["file", "folder", "foreign", "fine"] {
        class.write(&format!("{name}/main.sh"), "cat");
        class.write(&format!("{name}/d/x"), "");
    }
    class.0.sh("chmod 0 file/d/x folder/d; chmod 600 foreign/d/x; chown 1 foreign/d/x").exits(0);
    let plain = class.command(Daemon::shared(), "--format json file folder foreign fine");
    // Without these, root reads files as any user does.
    let mut command = std::process::Command::new("setpriv");
    command.args(["--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]);
    command.arg(plain.get_program()).args(plain.get_args()).current_dir(class.0.root());
    let run = execute(command.envs(plain.get_envs().filter_map(|(key, it)| Some((key, it?)))));
    for name in ["file", "folder"] {
        mark_of(&run, name).verdict("invalid").says("Make it readable");
    }
    mark_of(&run, "foreign").has("status", "ungradable");
    mark_of(&run, "fine").verdict("accepted");
}

#[test]
fn a_program_that_the_host_kills_runs_again() {
    let class = Class::new("").case("1", "", "woken").with("ada.sh", "sleep 300; echo woken");
    let daemon = Daemon::start("");
    let mut grading = Background::start(&mut class.command(&daemon, "--format json ada.sh"));
    let sleeper =
        || jaild_tests::wait_for("the case's start", || daemon.builder().tree_named("sleep").pop());
    let first = sleeper();
    daemon.builder().tree_named("bash")[0].signal(Signal::KILL);
    first.wait_until_gone();
    sleeper().signal(Signal::KILL);
    mark_of(grading.finish().exits(0), "ada.sh").verdict("accepted");
}
