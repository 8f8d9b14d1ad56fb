//! The `P` frame.

use jaild_tests::{Gateway, json};

use super::client::{Socket, host, shell, with};

fn source(name: &str, text: &str) -> String {
    json!({"sources": [{"name": name, "text": text}], "limits": {"wall_ms": 600_000}}).to_string()
}

#[test]
fn a_source_prompts_reads_and_can_be_cancelled() {
    let mut socket = Socket::open(Gateway::shared());
    let greeter = source("main.py", "import sys\nsys.exit(input('Who? ') + sys.stdin.read())");
    socket.send('P', &greeter).expect('S', "").expect('O', "Who? ");
    socket.send('I', "Ada\n").send('I', "!").send('I', "");
    socket.reply().verdict("exit").complains("Ada!");
    socket.send('P', &greeter).expect('S', "").expect('O', "Who? ");
    socket.send('K', "").reply().verdict("cancelled");
    socket.run(shell("echo next")).ok().prints("next\n");
}

#[test]
fn the_compilers_words_are_in_the_result() {
    let mut socket = Socket::open(Gateway::shared());
    let failed = socket.send('P', source("main.c", "int main() { return nope; }")).reply();
    assert!(failed.verdict("compile").get("compile.stderr.text").to_string().contains("nope"));
    // Input that is sent during the compile is kept for the run.
    socket.send('P', source("main.c", "int getchar(void); int main() { return getchar(); }"));
    socket.send('I', "*").reply().has("exit_code", 42).has("compile.verdict", "ok");
}

#[test]
fn a_body_brings_its_own_input_and_collects_files() {
    let mut socket = Socket::open(Gateway::shared());
    let run = with(with(shell("cat >out"), "stdin", "given"), "collect", json!(["out"]));
    assert_eq!(socket.send('P', run.to_string()).expect('S', "").json('N')["name"], "out");
    socket.expect('F', "given").reply().ok();
    let many = with(shell("cat"), "inputs", json!([{}, {}]));
    socket.send('P', many.to_string()).reply().refused("request").says("inputs");
    socket.send('P', "[").reply().refused("request").says("not a valid run");
}

#[test]
fn a_run_that_waits_for_its_turn_can_be_cancelled() {
    let (gateway, daemon) = host("slots = 1", &[]);
    let sleeper = source("main.sh", "sleep 600");
    let [mut running, mut queued, mut waiting] = [(); 3].map(|()| Socket::open(&gateway));
    running.send('P', &sleeper).expect('S', "");
    queued.send('P', &sleeper);
    daemon.wait_for_load("waiting", 1);
    waiting.send('P', &sleeper);
    for socket in [&mut waiting, &mut queued, &mut running] {
        socket.send('K', "").reply().verdict("cancelled");
    }
    daemon.wait_for_load("running", 0);
}
