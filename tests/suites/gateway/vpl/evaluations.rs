//! The two phases of an evaluation, and what becomes of its mark.

use jaild_tests::*;

use super::moodle;
use crate::moodle::{Moodle, TESTER, marked, running};

fn jobs_done(daemon: &Daemon) -> u64 {
    let verdicts = &daemon.status()["totals"]["verdicts"];
    verdicts.as_object().unwrap().values().filter_map(Value::as_u64).sum()
}

#[track_caller]
fn assert_no_mark(result: &Value, reason: &str) {
    assert_eq!((&result["executed"], &result["execution"]), (&json!(0), &json!("")), "{result}");
    assert!(result["compilation"].as_str().unwrap().contains(reason), "{result}");
}

#[test]
fn the_second_phase_has_all_that_the_first_left_but_the_teachers_files() {
    let program = "grep -rls 's[e]cret' /work /tmp /program; LC_ALL=C ls -1A; stat -c '%a %N' link d/* key.txt*
        od -An -tx1 x.png; test -t 0 -a -t 1 && echo $TERM $VPL_VARIATION $HOME; read -t 0.1; echo $?";
    let mut request = running(program, false);
    request["files"]["vpl_run.sh"] = "#!/bin/bash\r\ncat key.txt d/[a].txt; cp key.txt /tmp\r
        ln -s d/own link; chmod 440 d/own; mv program.sh vpl_execution; exit 3\r\n"
        .into();
    for (name, text) in [
        ("key.txt", "secret\n"),
        ("d/[a].txt", "secret"),
        ("key.txt2", ""),
        ("d/own", ""),
        ("x.png.b64", "AP8=\n"),
        ("vpl_environment.sh", "export VPL_VARIATION=b"),
    ] {
        request["files"][name] = text.into();
    }
    request["fileencoding"] = json!({"x.png.b64": 1, "d/own": 0});
    request["filestodelete"] =
        json!({"key.txt": 1, "d/[a].txt": 1, "x.png.b64": 1, "vpl_run.sh": 1, "own": 1});
    let execution = "d\nkey.txt2\nlink\nvpl_environment.sh\nvpl_execution\nx.png\n\
        777 'link' -> 'd/own'\n440 'd/own'\n600 'key.txt2'\n 00 ff\ndumb b /work\n142\n";
    assert_eq!(
        moodle().evaluate(request),
        json!({"compilation": "secret\r\nsecret", "execution": execution, "executed": 1, "interactive": 0})
    );
}

#[test]
fn the_tester_is_compiled_once_and_no_task_can_change_anothers() {
    let daemon = Daemon::start("");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let moodle = Moodle::new(gateway.http(), "");
    // A build that runs the student's code can change the tester, but only for itself.
    let mut forged = marked(0);
    forged["files"]["vpl_run.sh"] =
        "sed -i 's/mark = 0/mark = 9/' kept; cp program.sh vpl_execution".into();
    assert_eq!(moodle.evaluate(forged)["execution"], "Grade :=>>9\n");
    assert_eq!(jobs_done(&daemon), 3);

    // The script finds a broken g++, so only the shared tester can give this mark.
    let mut request = marked(1);
    let script = request["files"]["vpl_evaluate.sh"].as_str().unwrap();
    request["files"]["vpl_evaluate.sh"] =
        script.replace("\tg++", "PATH=/work:$PATH\ncp fail.sh g++\ng++").into();
    request["files"]["fail.sh"] = "#!/bin/sh\necho the compiler ran".into();
    let result = moodle.evaluate(request);
    assert_eq!(
        (&result["execution"], &result["compilation"]),
        (&json!("Grade :=>>1\n"), &json!(""))
    );
    assert_eq!(jobs_done(&daemon), 5);

    let mut other = marked(3);
    other["files"]["vpl_evaluate.cpp"] = TESTER.replace("mark = 0", "mark = 10").into();
    assert_eq!(moodle.evaluate(other)["execution"], "Grade :=>>13\n");
    assert_eq!(jobs_done(&daemon), 8);
}

#[test]
fn a_flood_keeps_its_end_even_beyond_the_daemons_limit() {
    let daemon = Daemon::start("[ceiling]\noutput = \"2M\"");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    for size in ["1500K", "5M"] {
        let flood = format!(
            "echo 'Grade :=>>10'; head -c {size} /dev/zero | tr '\\0' x; printf '\\nGrade :=>>4\\n'"
        );
        let result = Moodle::new(gateway.http(), "").evaluate(running(&flood, false));
        let text = result["execution"].as_str().unwrap();
        assert!(
            text.len() < 1100 << 10
                && text.contains("left out")
                && text.ends_with("x\nGrade :=>>4\n")
        );
    }
}

#[test]
fn without_a_program_or_its_compiler_there_is_no_mark() {
    let after = |script: &str| {
        let mut request = running("echo 'Grade :=>>0'", false);
        request["files"]["vpl_run.sh"] = script.into();
        moodle().evaluate(request)
    };
    assert_no_mark(&after("echo a.c:1: error >&2"), "a.c:1: error");
    assert_no_mark(&after("true"), "left no program");
    assert_no_mark(&after("touch vpl_wexecution"), "graphics");
    let missing =
        r#"echo 'The execution server needs to install "gnat"'; cp program.sh vpl_execution"#;
    assert_no_mark(&after(missing), "gnat");
    assert_eq!(after("cp program.sh vpl_execution")["executed"], 1);
}

#[test]
fn a_daemon_that_dies_sets_no_mark() {
    let daemon = Daemon::start("");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let moodle = Moodle::new(gateway.http(), "");
    let task = moodle.start(running("echo 'Grade :=>>0'; sleep 60", false));
    let mut monitor = task.monitor();
    monitor.until("message:running: 1 sec");
    daemon.signal(Signal::KILL);
    assert_no_mark(&task.result(monitor), "can't reach its daemon");
    assert_eq!(moodle.call("available", json!([]))["status"], "offline");
}

#[test]
fn a_limit_is_named_and_nothing_is_retrieved() {
    let moodle = moodle();
    let mut request = running("echo 'Grade :=>>10'; head -c 300M /dev/zero | tail", false);
    request["maxmemory"] = (32 << 20).into();
    let said = moodle.start(request).monitor().rest();
    assert!(
        said.ends_with("message:outofmemory:32MiBclose:") && !said.contains("retrieve"),
        "{said}"
    );
}

#[test]
fn a_result_outlives_the_monitor_and_is_fetched_once() {
    let moodle = moodle();
    let task = moodle.start(running("echo done", false));
    let mut monitor = task.monitor();
    assert!(!task.update(json!({"program.sh": "echo changed"})));
    monitor.until("retrieve:");
    monitor.0.close(None).unwrap();
    assert_eq!(monitor.rest(), "");
    assert_eq!(moodle.call("getresult", task.admin())["execution"], "done\n");
    assert_eq!(moodle.send("getresult", task.admin()).status, 500);
}

#[test]
fn the_testers_last_read_gets_all_that_its_program_printed() {
    // A terminal hands over 4095 bytes at a time, as it hands over too few on a busy host.
    let tester = r#"#include <pty.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main() {
            char text[9000] = "";
            int terminal;
            if (forkpty(&terminal, 0, 0, 0) == 0) return write(1, text, 6000) < 0;
            wait(0);
            printf("%zd", read(terminal, text, sizeof text));
        }"#;
    let mut request = marked(0);
    request["files"]["vpl_evaluate.cpp"] = tester.into();
    assert_eq!(moodle().evaluate(request.clone())["execution"], "6000");
    // With this flag it can't be shared.
    let script = request["files"]["vpl_evaluate.sh"].as_str().unwrap();
    request["files"]["vpl_evaluate.sh"] = script.replace("\tg++", "\tg++ -I.").into();
    assert_eq!(moodle().evaluate(request)["execution"], "6000");
}

#[test]
fn a_timeout_on_a_busy_host_is_no_mark() {
    let host = BusyHost::start("", 2);
    let gateway = Gateway::start(&host.daemon, &["--no-keys"]);
    let moodle = Moodle::new(gateway.http(), "");
    let after_a_second =
        |text| running(&format!("timeout 1 sh -c 'while :; do :; done'; echo '{text}'"), false);
    let tasks = ["Program timeout", "Grade :=>>3"].map(|text| moodle.start(after_a_second(text)));
    let [late, passed] = tasks.each_ref().map(|task| task.monitor());
    assert_eq!(tasks[1].result(passed)["execution"], "Grade :=>>3\n");
    assert_no_mark(&tasks[0].result(late), "too busy");
}
