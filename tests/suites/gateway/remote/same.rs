//! A gateway gives what the socket gives.

use jaild_tests::*;

use super::{EXAMPLES, at, grade, marks, run, shell, steady, url, with_result};

fn both_ways() -> [String; 2] {
    let (socket, server) = (Daemon::shared().socket(), url(Gateway::shared()));
    [format!("--socket {socket}"), format!("--server {server}")]
}

/// Runs `line` both ways in a fresh folder, where it may leave a result in `result`.
#[track_caller]
fn same(line: &str) -> Run {
    let [local, remote] = both_ways().map(|options| {
        let folder = Folder::default();
        folder.write("result", "");
        let run = execute(shell(&options, line).current_dir(folder.root()).env("E", EXAMPLES));
        let saved = serde_json::from_slice(&folder.read("result"));
        match with_result(run) {
            run if run.result.is_object() => Run { stdout: Vec::new(), ..run },
            run => Run { result: saved.unwrap_or_default(), ..run },
        }
    });
    let told = |run: &Run| {
        (run.status, run.stdout.clone(), run.stderr.clone(), steady(run.result.clone()))
    };
    remote.check(told(&local) == told(&remote), format!("as over the socket:\n{local}\nbut got"));
    remote
}

#[test]
fn every_verdict_and_exit_status() {
    let forks = "sh -c 'sleep 9 & sleep 9 & sleep 9 & wait'";
    let hog = format!("--program {} --memory 16M -- /program/hog 64", program_path("hog"));
    for (words, verdict, status) in [
        ("-- sh -c 'echo out; echo err >&2'", "ok", 0),
        ("-- sh -c 'exit 71'", "exit", 1),
        ("-- no-such-command", "exit", 127),
        ("-- sh -c 'kill -SEGV $$'", "signal", 139),
        ("--cpu 50ms --wall 1m -- sh -c 'while :; do :; done'", "cpu_time", 124),
        (&hog, "memory", 137),
        (&format!("--pids 2 -- {forks}"), "pids", 2),
        ("--disk 1M -- sh -c 'head -c 2M /dev/zero >big'", "disk", 1),
        ("--output 1K --on-output-limit kill -- sh -c 'printf %2000s; sleep 9'", "output", 137),
        ("--stdin-end stop -- cat", "input", 137),
        ("--profile strict --program /bin/unshare -- /program/unshare -U", "denied", 137),
    ] {
        same(&format!("jailctl run --result result {words}")).verdict(verdict).exits(status);
    }
    // Its message tells how idle the program was, which a busy machine changes.
    let server = url(Gateway::shared());
    run(&server, "jailctl run --json --wall 50ms -- sleep 9").verdict("wall_time").exits(124);
    same("jailctl run --json --memory 1T -- true").refused("request");
    same("jailctl run --json --profile none -- true").refused("request");
}

#[test]
fn sources_and_compile_errors() {
    same("echo Ada | jailctl run --result result $E/hello.py").ok();
    same("jailctl run --json $E/crash.c").verdict("signal").has("compile.verdict", "ok");
    same("echo 'int main( {' >a.c; jailctl run --result result a.c")
        .verdict("compile")
        .complains("a.c:1");
}

#[test]
fn big_binary_streams_and_files() {
    let bytes: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    let folder = Folder::default();
    let big = folder.write("big", &bytes);
    same(&format!("cat {big} | jailctl run --output 4M -- tee /dev/stderr")).prints(&bytes);
    same(&format!("jailctl run --stdin {big} --result result -- cat"))
        .has("stdout.truncated", true);
    same(&format!(
        "mkdir -p in/empty; install {big} in; jailctl run --file in --collect out --collect none \
         --result result -- mv in out && cmp out/big {big} && ls -F out"
    ))
    .prints("big*\nempty/\n")
    .has("not_collected", json!(["none"]));
}

#[test]
fn ctrl_c_cancels_and_no_job_outlives_its_client() {
    let daemon = Daemon::start("");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let folder = Folder::default();
    let result = folder.path("result");
    for signal in [Signal::INT, Signal::KILL] {
        let line = format!(
            "exec jailctl run --wall 5m --result {result} -- sh -c 'echo ready; sleep 300'"
        );
        let mut client = Background::start(&mut at(&url(&gateway), &line));
        eventually("the job runs", || client.so_far().out() == "ready\n");
        client.signal(signal);
        let run = client.wait();
        if signal == Signal::INT {
            let result = serde_json::from_slice(&folder.read("result")).unwrap();
            Run { result, ..run }.verdict("cancelled").exits(137);
        }
        daemon.wait_for_load("running", 0);
    }
}

/// A program that an interactor has rejected is stopped, and may or may not complain before that.
fn without_last_words(mut marks: Vec<Value>) -> Vec<Value> {
    for mark in marks.iter_mut().filter(|mark| mark["submission"] == "count_up.py") {
        mark["cases"][0]["output"] = Value::Null;
    }
    marks
}

#[test]
fn the_example_assignments_get_the_same_marks() {
    for (example, submissions) in
        [("sum", "*"), ("stack", "*"), ("statistics", "*"), ("guess", "*/*")]
    {
        let line = grade(example, submissions);
        let [local, remote] =
            both_ways().map(|way| marks(execute(&mut shell(&way, &line)).exits(0)));
        let [local, remote] = [local, remote].map(without_last_words);
        assert_eq!(remote, local);
        assert!(remote.len() == 3 && remote.iter().any(|mark| mark["verdict"] == "accepted"));
    }
}

#[test]
fn status_lacks_only_what_is_the_hosts_own() {
    let [local, remote] =
        both_ways().map(|way| with_result(execute(&mut shell(&way, "jailctl status --json"))));
    for part in ["version", "profiles", "capabilities", "ceilings", "host", "load.slots"] {
        remote.has(part, local.get(part).clone());
    }
    remote.has("hosts", 1).has("workspaces", false).has("image_dir", Value::Null);
    let server = url(Gateway::shared());
    let text = run(&server, "jailctl status");
    text.check(text.out().contains(&format!("at {server}, up")), "the server's name");
}
