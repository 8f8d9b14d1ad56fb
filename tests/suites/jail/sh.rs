//! `jailctl sh` and its transcript.

use jaild_tests::*;

use crate::folders::folder;

fn run(script: &str, options: &str) -> Run {
    transcript(&[script]).options(options).from(&folder("")).run()
}

#[test]
fn the_transcript_has_its_exact_form() {
    for (script, status, stdout, stderr) in [
        ("true", 0, "", ""),
        ("printf a; printf b >&2; exit 3", 3, "a\n", "b"),
        (r"printf '\na\n\n\n'; printf 'b\n\n' >&2", 0, "\na\n", "b\n\n"),
        ("echo", 0, "\n", ""),
        (r"printf '\377\r\n'", 0, "\u{fffd}\r\n", ""),
    ] {
        let run = run(script, "");
        run.prints(format!("exit={status}\n--- stdout ---\n{stdout}--- stderr ---\n{stderr}"));
        run.exits(status).check(run.stderr.is_empty(), "nothing on stderr");
    }
}

#[test]
fn it_joins_its_words_and_runs_in_the_current_folder_without_input() {
    let folder = folder("echo old >a");
    let job = transcript(&["cat", "a", "-", ">b;", "pwd"]).input("unread\n").from(&folder);
    job.run().prints("exit=0\n--- stdout ---\n/workspace\n--- stderr ---\n");
    assert_eq!(folder.read("b"), b"old\n");
    transcript(&["cat >c"]).options("--stdin /dev/stdin").input("read\n").from(&folder).run().ok();
    assert_eq!(folder.read("c"), b"read\n");
}

#[test]
fn a_time_out_is_124_with_the_output_so_far() {
    let run = run("echo a; echo b >&2; sleep 300", &format!("--timeout {}ms", scaled_ms(500)));
    run.exits(124).prints("exit=124\n--- stdout ---\na\n--- stderr ---\nb\n");
    run.complains("did not finish");
}

#[test]
fn a_long_transcript_is_cut_at_a_character() {
    let run = run(r"yes € | tr -d '\n' | head -c 60000; echo lost >&2", "");
    run.ok().prints(format!("exit=0\n--- stdout ---\n{}... [truncated]", "€".repeat(16_654)));
}

#[test]
fn it_has_defaults_of_its_own_which_a_ceiling_lowers() {
    let limits = |daemon: &Daemon| {
        let folder = folder("");
        let arguments = ["sh", "--result", "result", "true"];
        execute(daemon.jailctl().args(arguments).current_dir(folder.root())).exits(0);
        let result: Value = serde_json::from_slice(&folder.read("result")).unwrap();
        json!(["wall_ms", "memory", "pids", "cpus"].map(|key| &result["limits"][key]))
    };
    let memory = Daemon::shared().status()["load"]["memory"].as_u64().unwrap().min(2048 * MIB);
    let page = |bytes: u64| bytes - bytes % rustix::param::page_size() as u64;
    assert_eq!(limits(Daemon::shared()), json!([60_000, page(memory), 512, 2.0]));
    let small = Daemon::start("parked = 0\n[ceiling]\nmemory = '64M'\nwall = '50s'");
    assert_eq!(limits(&small), json!([50_000, 64 * MIB, 512, 2.0]));
}

#[test]
fn a_refusal_prints_no_transcript() {
    run("true", "--memory 0").refused("request").prints("").complains("--memory");
    run("true", "--network host").refused("request").prints("").complains("loopback");
}
