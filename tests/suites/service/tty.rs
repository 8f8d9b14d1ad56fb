//! `jailctl run --tty`. `tty.py` plays the user, at a real pseudo-terminal.

use std::process::Command;

use jaild_tests::*;

fn user(scene: &str, target: [&str; 2], folder: &Folder) -> Command {
    let mut python = under(&["prlimit", "--core=0"], "/usr/bin/python3");
    python.args(["-c", include_str!("tty.py"), scene, &binary("jailctl")]).args(target);
    python.current_dir(folder.root());
    python
}

#[track_caller]
fn play_on(daemon: &Daemon, scene: &str) {
    let folder = Folder::default();
    let mut user = user(scene, ["--socket", &daemon.socket()], &folder);
    execute(user.env("SUPERVISOR", daemon.supervisor().pid.to_string())).exits(0);
}

#[track_caller]
fn play(scene: &str) {
    play_on(Daemon::shared(), scene);
}

#[test]
fn the_job_has_a_terminal_that_follows_the_users_size() {
    play("sizes");
}

#[test]
fn ctrl_c_goes_to_the_job_and_the_escape_cancels_it() {
    play("keys");
}

#[test]
fn a_program_gets_the_terminal_and_its_compiler_does_not() {
    play("sources");
}

#[test]
fn ctrl_c_cancels_a_job_in_the_queue() {
    let daemon = Daemon::start("slots = 1");
    let _running = crate::submit_held(daemon.connect(), json!({"limits": {"wall_ms": 600_000}}));
    daemon.wait_for_load("running", 1);
    play_on(&daemon, "queued");
}

#[test]
fn the_terminal_is_restored_after_a_verdict_a_signal_or_a_refusal() {
    play("endings");
}

#[test]
fn the_rest_of_a_paste_does_not_reach_the_shell() {
    play("long_paste");
}

#[test]
fn the_terminal_is_restored_when_the_daemon_is_lost() {
    play_on(&Daemon::start(""), "lost_daemon");
}

#[test]
fn the_terminal_is_given_back_while_jailctl_is_stopped_or_in_the_background() {
    play("stop_and_continue");
    play("background");
}

#[test]
fn a_job_draws_but_reaches_no_clipboard_or_title_and_asks_nothing() {
    play("hostile_codes");
}

#[test]
fn it_works_with_a_file_no_input_or_json() {
    play("other_inputs");
}

#[test]
fn it_works_with_no_terminal_at_all() {
    let script = "stty -echo; stty size; test -t 0 && cat >&2";
    sh(script).options("-t").run().ok().prints("24 80\r\n");
    sh("read a; echo got $a").options("-t").input("Ada\n").run().prints("Ada\r\ngot Ada\r\n");
    let run = execute(Daemon::shared().jailctl().args(["sh", "-t", "test -t 1 && echo yes >&2"]));
    run.exits(0).check(run.out().contains("--- stdout ---\nyes\r\n"), "the output in stdout");
}

#[test]
fn it_works_through_a_gateway() {
    let (url, folder) = (format!("http://{}", Gateway::shared().address()), Folder::default());
    for scene in ["sizes", "keys", "sources"] {
        execute(&mut user(scene, ["--server", &url], &folder)).exits(0);
    }
}
