//! A deadline's rush, a lab of idle terminals, and browsers that leave or don't read.

use jaild_tests::*;

use crate::moodle::{Moodle, marked, running};

fn host(config: &str, options: &[&str]) -> (Moodle, Gateway, Daemon) {
    let daemon = Daemon::start(config);
    let gateway = Gateway::start(&daemon, &[&["--no-keys"], options].concat());
    (Moodle::new(gateway.http(), ""), gateway, daemon)
}

#[test]
fn a_rush_beyond_the_daemons_queue_gets_every_mark() {
    let (moodle, _gateway, _daemon) = host("slots = 2\nqueue = 16", &[]);
    let start = |index: usize| {
        assert_eq!(moodle.call("available", json!([]))["status"], "ready");
        let task = moodle.start(marked(index % 4));
        (index, task.monitor(), task)
    };
    for (index, monitor, task) in (0..30).map(start).collect::<Vec<_>>() {
        assert_eq!(task.result(monitor)["execution"], format!("Grade :=>>{}\n", index % 4));
    }
}

#[test]
fn a_full_lab_of_idle_terminals_leaves_the_only_slot_to_an_evaluation() {
    let (moodle, _gateway, _daemon) = host("slots = 1\nterminals = 8", &[]);
    let wait = |_| {
        let (monitor, mut terminal) =
            moodle.start(running("echo name?; read a; echo hi $a", true)).terminal();
        terminal.until("name?\r\n");
        (monitor, terminal)
    };
    let lab: Vec<_> = (0..8).map(wait).collect();
    assert_eq!(moodle.evaluate(marked(3))["execution"], "Grade :=>>3\n");
    for (_monitor, mut terminal) in lab {
        terminal.press("Ada\r");
        assert_eq!(terminal.rest(), "Ada\r\nhi Ada\r\n");
    }
}

#[test]
fn an_abandoned_task_is_killed_and_its_place_is_free_again() {
    let (moodle, _gateway, daemon) =
        host("slots = 4", &["--max-sockets", "4", "--stall-timeout", "1s"]);
    let start = |program| moodle.start(running(program, true));
    let unwatched = moodle.start(running("sleep 200", false));
    let tasks = [
        start("echo up; sleep 200"),
        start("echo up; sleep 200"),
        start("echo up; yes | head -c 15M; sleep 200"),
    ];
    let [mut first, mut second, mut unread] = tasks.each_ref().map(|task| task.terminal());
    assert_eq!(moodle.call("available", json!([]))["status"], "busy");
    for (_, terminal) in [&mut first, &mut second, &mut unread] {
        terminal.until("up");
    }
    drop((first.0, second.1));
    eventually("all have ended", || moodle.call("available", json!([]))["load"] == 0);
    assert!(!unwatched.is_running());
    daemon.wait_for_load("running", 0);
    assert_eq!(moodle.call("available", json!([]))["status"], "ready");
}

#[test]
fn large_programs_on_terminals_leave_room_for_evaluations() {
    let (moodle, _gateway, _daemon) = host("", &["--max-body", "1M", "--body-memory", "8M"]);
    let large = || {
        let mut request = running("echo up; read a", true);
        request["files"]["vpl_run.sh"] =
            "head -c 1500K /dev/urandom >big; cp program.sh vpl_execution".into();
        moodle.start(request)
    };
    let (_monitor, mut terminal) = large().terminal();
    terminal.until("up");
    let said = large().monitor().rest();
    assert!(said.contains("--body-memory"), "{said}");
    assert_eq!(moodle.evaluate(marked(3))["execution"], "Grade :=>>3\n");
}
