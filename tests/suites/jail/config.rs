//! The config file, and `jaild --check`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use jaild_tests::*;

fn check_file(path: &str) -> Run {
    execute(Command::new(binary("jaild")).args(["--check", "--config", path]))
}

fn check(config: &str) -> Run {
    check_file(&Folder::default().write("jaild.toml", config))
}

#[test]
fn check_accepts_a_good_config_however_it_was_saved_and_starts_nothing() {
    let folder = Folder::default();
    let socket = folder.path("socket");
    let config = format!("socket = {socket:?}\nslots = 3\nqueue = 0\n[ceiling]\nmemory = \"1g\"\n");
    check(&config).exits(0);
    check(&format!("\u{feff}{}", config.replace('\n', "\r\n"))).exits(0);
    folder.sh("ls").prints("");
}

#[test]
fn check_points_at_the_mistake() {
    for (mistake, words) in [
        ("slot = 2", "slots"),
        ("slots = 0", "slots"),
        ("slots = \"two\"", "two"),
        ("slots = ", "slots"),
        ("ceiling = { memroy = \"1G\" }", "memroy"),
        ("ceiling = { memory = \"1X\" }", "1X"),
        ("ceiling = { wall = 0 }", "at least"),
    ] {
        let run = check(&format!("# A comment.\nqueue = 5\n{mistake}\n"));
        run.exits(71).complains("jaild.toml:3").complains(words);
    }
}

#[test]
fn a_bad_config_keeps_the_daemon_from_starting() {
    let Err(run) = Daemon::try_start(&[], "slot = 2") else { panic!("it started") };
    run.exits(71).complains("jaild.toml:1");
}

#[test]
fn a_config_that_is_missing_or_that_others_can_write_is_refused() {
    let folder = Folder::made_by("touch open foreign; chmod 666 open; chown 12345 foreign");
    check_file(&folder.path("absent")).exits(71).complains("absent");
    check_file(&folder.path("open")).exits(71).complains("writ");
    check_file(&folder.path("foreign")).exits(71).complains("own");
}

#[test]
fn ceilings_refuse_what_is_asked_and_lower_the_defaults() {
    let daemon = Daemon::start("parked = 1\n[ceiling]\nmemory = \"64M\"\npids = 2000");
    command(&["true"]).on(&daemon).run().ok().has("limits.memory", 64 * MIB);
    command(&["true"]).options("--memory 65M").on(&daemon).run().refused("request").says("64M");
    command(&["true"]).options("--pids 2000").on(&daemon).run().ok().has("limits.pids", 2000);
}

#[test]
fn profile_dirs_add_profiles_and_check_reads_them() {
    let folder = Folder::default();
    let config = format!("parked = 1\nprofile_dirs = [{:?}]", folder.root());
    folder.write("course.toml", "extends = \"strict\"\ncapabilities = [\"spwan\"]\n");
    check(&config).exits(71).complains("course.toml").complains("spwan");

    folder.write("course.toml", "extends = \"strict\"\n[limits]\nmemory = \"20M\"\n");
    let daemon = Daemon::start(&config);
    let run = program("forks 1").options("--profile course").on(&daemon).run();
    run.prints("0 EPERM\n").has("limits.memory", 20 * MIB);
}

#[test]
fn the_socket_is_closed_to_other_users() {
    let socket = fs::metadata(Daemon::shared().socket()).unwrap();
    assert_eq!((socket.uid(), socket.permissions().mode() & 0o777), (0, 0o660));
}

#[test]
fn a_second_daemon_takes_neither_a_live_socket_nor_a_files_place() {
    let folder = Folder::default();
    let (config, file) = (folder.write("jaild.toml", ""), folder.write("notes", "kept"));
    for path in [Daemon::shared().socket(), file] {
        let mut jaild = Command::new(binary("jaild"));
        execute(jaild.args(["--config", &config, "--socket", &path])).exits(71).complains(&path);
    }
    command(&["true"]).run().ok();
    assert_eq!(folder.read("notes"), b"kept");
}
