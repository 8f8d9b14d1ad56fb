//! One command or program.

use base64::prelude::{BASE64_STANDARD, Engine};
use jaild_tests::{Daemon, Folder, Gateway, MIB, Value, execute, json};

use super::{RUNS, each, run};

fn without_measurements(mut result: Value) -> Value {
    let fields = result.as_object_mut().unwrap();
    for key in ["wall_ms", "starved_ms", "cpu_ms", "queue_ms", "memory_peak", "warm"] {
        fields.remove(key);
    }
    if let Some(compile) = fields.get_mut("compile") {
        *compile = without_measurements(compile.take());
    }
    result
}

#[test]
fn a_result_is_the_one_that_jailctl_prints() {
    let folder = Folder::default();
    for (name, text, verdict) in [
        ("warns.c", "#warning careful\nint main() { return 3; }", "exit"),
        ("broken.c", "int main() { return x; }", "compile"),
        ("broken.py", "def f(:", "compile"),
        ("fine.sh", "echo out; echo err >&2", "ok"),
    ] {
        let mut jailctl = Daemon::shared().jailctl();
        let printed = execute(jailctl.args(["run", "--json", "-n", &folder.write(name, text)]));
        let answer = run(json!({"sources": [{"name": name, "text": text}]}));
        assert_eq!(answer["verdict"], verdict);
        let printed = serde_json::from_str(&printed.out()).unwrap();
        assert_eq!(without_measurements(answer), without_measurements(printed));
    }
}

#[test]
fn every_byte_passes_through_input_output_and_files() {
    let bytes = BASE64_STANDARD.encode((0..=255).cycle().take(200_000).collect::<Vec<u8>>());
    let wrapped = format!("{}\r\n{}\n", &bytes[..76], &bytes[76..]);
    let first = run(json!({
        "argv": ["sh", "-c", "cat; printf é >&2; mkdir -p out/empty; cp in/data out; chmod +x out/data"],
        "stdin": {"base64": bytes},
        "files": [{"name": "in/data", "base64": wrapped}],
        "collect": ["out", "absent"],
    }));
    assert_eq!(first["stdout"]["base64"], bytes);
    assert_eq!(first["stderr"], json!({"text": "é", "bytes": 2, "truncated": false}));
    assert_eq!(first["not_collected"], json!(["absent"]));
    let script = "test -x out/data && test -d out/empty && cat out/data";
    let second = run(json!({"argv": ["sh", "-c", script], "files": first["files"]}));
    assert_eq!(second["stdout"]["base64"], bytes);
}

#[test]
fn the_options_of_a_job_reach_its_jail() {
    let result = run(json!({
        "argv": ["sh", "-c", "echo $WHO; read a; read b"],
        "env": {"WHO": "Ada"},
        "stdin": "one line\n",
        "stdin_end": "stop",
        "limits": {"memory": 32 * MIB, "cpus": 0.5},
    }));
    assert_eq!([&result["verdict"], &result["stdout"]["text"]], ["input", "Ada\n"]);
    assert_eq!([&result["limits"]["memory"], &result["limits"]["cpus"]], [32. * MIB as f64, 0.5]);
    let flood = json!({"argv": ["yes"], "limits": {"output": 10}, "on_output_limit": "kill"});
    assert_eq!(run(flood)["verdict"], "output");
    for (profile, verdict) in [("default", "ok"), ("strict", "exit")] {
        let forks = json!({"argv": ["sh", "-c", "/bin/true; /bin/true"], "profile": profile});
        assert_eq!(run(forks)["verdict"], verdict);
    }
}

#[test]
fn the_options_of_a_source_reach_its_compiler() {
    let text = "#include <stdio.h>\n#include \"n.h\"\n\
                int main(int c, char **v) { printf(\"%d %s\", N + M, v[1]); }";
    let result = run(json!({
        "sources": [{"name": "answer", "text": text}],
        "language": "C",
        "files": [{"name": "n.h", "text": "#define N 40"}],
        "compile_flags": ["-DM=2"],
        "compile_limits": {"wall_ms": 45_000},
        "args": ["a b"],
    }));
    assert_eq!(result["stdout"]["text"], "42 a b", "{result}");
    assert_eq!(result["compile"]["limits"]["wall_ms"], 45_000);
    for (forbidden, verdict) in [("network", "compile"), ("process", "ok")] {
        let sources = json!([{"name": "main.py", "text": "import socket"}]);
        let result = run(json!({"sources": sources, "forbid_imports": [forbidden]}));
        assert_eq!(result["verdict"], verdict, "{result}");
    }
}

#[test]
fn a_body_may_be_written_as_php_and_windows_write_it() {
    let body = "\u{feff}{\"argv\": [\"\\/bin\\/true\"],\r\n\"env\": [], \"limits\": [], \
                \"profile\": null, \"priority\": 5.0, \"inputs\": [[]]}\r\n";
    let answer = Gateway::shared().http().send("POST", RUNS, body.as_bytes()).json(200);
    assert_eq!(each(&answer["results"], "/verdict"), json!(["ok"]));
}

#[test]
fn hanging_up_kills_the_job_and_drops_the_other_inputs() {
    let daemon = Daemon::start("slots = 1");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let body =
        json!({"argv": ["sleep", "500"], "limits": {"wall_ms": 500_000}, "inputs": [{}, {}]});
    let waiting = gateway.http().begin("POST", RUNS, body.to_string().as_bytes());
    daemon.wait_for_load("running", 1);
    drop(waiting);
    assert_eq!(gateway.http().post(RUNS, &json!({"argv": ["true"]})).json(200)["verdict"], "ok");
    daemon.wait_for_load("running", 0);
}

#[test]
fn a_run_can_have_a_terminal_of_any_size() {
    let argv = json!(["sh", "-c", "read name; echo $name $(stty size) >&2"]);
    let sized = json!({"rows": 30, "columns": 100.0});
    let inputs = json!([{"stdin": "Ada\n"}, {}]);
    let batch = run(json!({"argv": argv, "tty": true, "window_size": sized, "inputs": inputs}));
    assert_eq!(batch["results"][0]["stdout"]["text"], "Ada\r\nAda 30 100\r\n");
    assert_eq!(batch["results"][1]["stdout"]["text"], "30 100\r\n");
    assert_eq!(run(json!({"argv": argv, "tty": true}))["stdout"]["text"], "24 80\r\n");
    assert_eq!(run(json!({"argv": argv}))["stdout"]["text"], "");
}
