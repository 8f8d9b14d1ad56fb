//! `--resume` keeps a mark only while all that it depends on stays the same.

use jaild_tests::{Daemon, Folder, Signal, Value, execute};

use crate::class::{Class, lines};
use crate::icpc::Package;

/// An assignment whose message differs on every run.
const CLOCK: &str = "date +%s%N";

fn mark(class: &Class, daemon: &Daemon) -> Value {
    let run = execute(&mut class.command(daemon, "--format json --resume m.jsonl ada.sh"));
    lines(&run.exits(0).stdout).remove(0)
}

#[track_caller]
fn assert_graded_again_after(class: &Class, daemon: &Daemon, change: impl FnOnce()) {
    let first = mark(class, daemon);
    assert_eq!(mark(class, daemon), first);
    change();
    assert_ne!(mark(class, daemon)["cases"], first["cases"]);
}

#[test]
fn a_new_tool_library_or_reference_is_noticed() {
    let (tools, class) =
        (Folder::default(), Class::new("").case("1", "", "1").with("ada.sh", CLOCK));
    let show = format!("mount --bind {} /usr/local/bin && exec \"$@\"", tools.root().display());
    let daemon = Daemon::start_under(&["unshare", "--mount", "sh", "-c", &show, "sh"], "");
    assert_graded_again_after(&class, &daemon, || drop(tools.write("cc", "1")));
    assert_graded_again_after(&class, &daemon, || drop(tools.write("cc", "12")));
    assert_graded_again_after(&class, &daemon, || class.write("a/solution.sh", "echo 1"));
}

#[test]
fn a_change_to_the_profile_or_its_folders_is_noticed() {
    let (profiles, library) = (Folder::default(), Folder::inside("/opt"));
    let profile = |more: &str| {
        format!("extends = 'default'\nread = ['{}']\n{more}", library.root().display())
    };
    profiles.write("course.toml", profile(""));
    let daemon = Daemon::start(&format!("profile_dirs = ['{}']", profiles.root().display()));
    let class = Class::new("profile = 'course'").case("1", "", "1").with("ada.sh", CLOCK);
    assert_graded_again_after(&class, &daemon, || drop(library.sh("mkdir -p a/b; touch a/b/c")));
    assert_graded_again_after(&class, &daemon, || {
        let before = daemon.status()["profiles"].clone();
        profiles.write("course.toml", profile("[limits]\nwall = '7s'"));
        daemon.signal(Signal::HUP);
        jaild_tests::eventually("the reload", || daemon.status()["profiles"] != before);
    });
}

#[test]
fn another_time_limit_is_noticed() {
    let package = Package::new("");
    package.0.write("ada.sh", CLOCK);
    let mark = |limit: &str| {
        package
            .jailctl(&format!("--format json --resume m.jsonl --time-limit {limit} p ada.sh"))
            .exits(0)
            .out()
    };
    assert_eq!(mark("1s"), mark("1s"));
    assert_ne!(mark("1s"), mark("2s"));
}
