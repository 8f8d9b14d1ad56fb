//! `tty`, and the `T` frame.

use jaild_tests::{Gateway, Value, json};

use super::client::{Socket, shell, with};

fn size(rows: u16, columns: u16) -> String {
    json!({"rows": rows, "columns": columns}).to_string()
}

fn at_terminal(script: &str) -> Value {
    with(shell(script), "tty", true)
}

#[test]
fn a_size_holds_for_the_running_job_and_for_later_ones() {
    // One write for each size, so that it comes in one frame.
    let script = "show() { printf %s \"$(stty size)\"; }; trap 'show; exit' WINCH; show; \
                  while :; do sleep 0.05; done";
    for letter in ['J', 'P'] {
        let mut socket = Socket::open(Gateway::shared());
        let start = |socket: &mut Socket, job: Value| match letter {
            'J' => drop(socket.submit(job)),
            _ => drop(socket.send('P', job.to_string()).expect('S', "")),
        };
        start(&mut socket, at_terminal("stty size"));
        socket.reply().ok().prints("24 80\r\n");
        start(socket.send('T', size(30, 100)), at_terminal(script));
        socket.expect('O', "30 100").send('T', size(40, 120)).reply().prints("40 120");
        start(&mut socket, at_terminal("stty size"));
        socket.reply().ok().prints("40 120\r\n");
    }
}

#[test]
fn ctrl_c_interrupts_a_source() {
    let text = "import time\ntry:\n  print(end='?', flush=True)\n  time.sleep(60)\n\
                except KeyboardInterrupt:\n  exit(7)";
    let run = json!({"sources": [{"name": "a.py", "text": text}], "tty": true});
    let mut socket = Socket::open(Gateway::shared());
    socket.send('P', run.to_string()).expect('S', "").expect('O', "?");
    socket.send('I', "\x03").reply().has("exit_code", 7);
}

#[test]
fn a_bad_size_is_refused() {
    let mut socket = Socket::open(Gateway::shared());
    socket.send('T', r#"{"rows": 70000, "columns": 1}"#).reply().refused("request").says("T frame");
}

#[test]
fn a_client_that_asks_is_told_when_its_job_is_idle() {
    let job = with(with(at_terminal("read _"), "stdin", true), "announce_idle", true);
    let mut socket = Socket::open(Gateway::shared());
    socket.submit(job).expect('Z', r#"{"idle":true}"#);
    socket.send('I', "\r").expect('Z', r#"{"idle":false}"#).reply().ok();
}
