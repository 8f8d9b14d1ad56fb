//! The command line of `jailctl run`, and how it finds its daemon.

use std::process::Command;

use jaild_tests::*;

#[test]
fn arguments_and_variables_arrive_as_they_were_given() {
    let run = command(&["printf", "[%s]", "", "a b", "$HOME", "--json", "é\n"]).run();
    run.ok().prints("[][a b][$HOME][--json][é\n]");
    let job = sh(r#"echo "$A|$B|$LANG|$HOME""#).option("--env", "A=x=y z");
    job.options("--env B= --env LANG=C").run().prints("x=y z||C|/work\n");
}

#[test]
fn times_and_sizes_may_be_spelt_in_many_ways() {
    for (wall, ms, memory) in
        [("90.5s", 90_500, "32m"), ("2m", 120_000, "32MiB"), ("70", 70_000, "32768kb")]
    {
        let run = command(&["true"]).option("--wall", wall).option("--memory", memory).run();
        run.ok().has("limits.wall_ms", ms).has("limits.memory", 32 * MIB);
    }
}

#[test]
fn json_prints_the_result_and_nothing_else() {
    let run = sh("echo out; echo err >&2; exit 3").options("--json").run();
    run.exits(3).verdict("exit").check(run.stderr.is_empty(), "nothing on stderr");
    run.has("stdout", json!({"text": "out\n", "bytes": 4, "truncated": false}));
    run.has("stderr.text", "err\n").has("limits_hit", json!([])).has("denied", json!([]));
    for figure in ["wall_ms", "cpu_ms", "memory_peak"] {
        run.check(run.number(figure) > 0.0, format!("{figure} above zero"));
    }
}

#[test]
fn json_carries_refusals() {
    for options in ["--memory 0", "--memory 9G", "--profile absent", "--no-such-option"] {
        sh("echo ran").options("--json").options(options).run().refused("request");
    }
}

#[test]
fn a_usage_error_is_71() {
    for (arguments, words) in [
        ("run", "command"),
        ("run --env NOVALUE -- echo ran", "KEY=VALUE"),
        ("run --on-output-limit maybe -- echo ran", "discard"),
        ("run -n --stdin /dev/null -- echo ran", "--stdin"),
        ("run --result /absent/result.json -- echo ran", "/absent/result.json"),
        ("walk", "walk"),
    ] {
        let run = execute(Daemon::shared().jailctl().args(arguments.split(' ')));
        run.exits(71).prints("").complains(words);
    }
}

#[test]
fn the_socket_comes_from_the_option_then_the_variable_and_must_answer() {
    let folder = Folder::default();
    let (live, absent) = (Daemon::shared().socket(), folder.path("absent"));
    let run = |variable: &str, option: &[&str]| {
        let mut jailctl = Command::new(binary("jailctl"));
        execute(jailctl.env("JAILD_SOCKET", variable).args(option).args(["run", "--", "pwd"]))
    };
    run(&live, &[]).exits(0).prints("/work\n");
    run(&absent, &["--socket", &live]).exits(0).prints("/work\n");
    run(&absent, &[]).exits(71).prints("").complains(&absent);
    run(&live, &["--socket", &absent]).exits(71).prints("").complains(&absent);
}

#[test]
fn ctrl_c_cancels_the_job_and_still_gives_a_result() {
    let mut job = sh("echo ready; sleep 300").start().ready();
    job.signal(Signal::INT);
    job.wait().verdict("cancelled").exits(137).prints("ready\n");
}

#[test]
fn status_shows_the_load() {
    let run = execute(Daemon::shared().jailctl().args(["status", "--json"]));
    let status: Value = serde_json::from_slice(&run.exits(0).stdout).unwrap();
    assert_eq!(status["load"]["slots"], 64);
}
