//! Terminals that a job opens, and the one that it is given with `tty`.

use jaild_tests::*;

fn on_terminal(script: &str, more: Value) -> Client {
    let mut job = json!({"argv": ["sh", "-c", script], "tty": true, "stdin": true});
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let mut client = Daemon::shared().connect();
    client.submit(job);
    client
}

#[track_caller]
fn read_until(client: &mut Client, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text += &String::from_utf8(client.expect('O')).unwrap();
    }
    text
}

#[test]
fn a_job_runs_a_child_on_a_terminal_of_its_own() {
    let code = "import os, pty
pid, master = pty.fork()
if not pid:
    os.write(os.open('/dev/tty', os.O_WRONLY), f'{os.ttyname(0)} {os.tcgetpgrp(0) == os.getpid()}'.encode())
else:
    print(os.read(master, 99).decode())";
    python(code).run().ok().prints("/dev/pts/0 True\n").has("denied", json!([]));
    python(code).options("--deny terminals").run().exits(1).complains("out of pty devices");
}

#[test]
fn two_jobs_do_not_see_each_others_terminals() {
    let daemon = Daemon::start("slots = 2");
    let holder = held("exec 5<>/dev/ptmx; ls /dev/pts").on(&daemon).start().ready();
    sh("ls /dev/pts").on(&daemon).run().ok().prints("ptmx\n");
    holder.finish().ok().prints("0\nptmx\nready\n");
}

#[test]
fn with_tty_all_three_streams_are_one_terminal() {
    let script = "tty; stty size; echo $TERM >&2; echo direct >/dev/tty; echo again >/dev/stdout";
    let run = on_terminal(script, json!({})).reply();
    run.ok().prints("/dev/pts/0\r\n24 80\r\nxterm-256color\r\ndirect\r\nagain\r\n");
    run.has("stderr.bytes", 0);
    let strict = json!({"profile": "strict", "argv": ["tty"]});
    on_terminal("", strict).reply().ok().prints("/dev/pts/0\r\n");
}

#[test]
fn the_window_size_holds_from_the_start_and_can_change() {
    let script =
        "stty size; trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.05; done";
    let job = job_frame(json!({"argv": ["sh", "-c", script], "tty": true}));
    let size = frame('T', r#"{"rows": 30, "columns": 100}"#);
    for frames in [[&size[..], &job], [&job, &size]] {
        let mut client = Daemon::shared().connect();
        assert_eq!(read_until(client.write(&frames.concat()), "ready\r\n"), "30 100\r\nready\r\n");
        client.send('T', r#"{"rows": 5, "columns": 7}"#).reply().ok().prints("5 7\r\n");
    }
    let mut client = Daemon::shared().connect();
    client.send('T', r#"{"rows": 70000, "columns": 1}"#).reply().refused("request").says("65535");
}

#[test]
fn keys_are_echoed_and_edited_and_ctrl_c_interrupts() {
    let mut client = on_terminal("read line; echo \"<$line>\"; exec sleep 100", json!({}));
    assert!(read_until(client.send('I', "aé\x7fb\r"), ">\r\n").ends_with("\r\n<ab>\r\n"));
    client.send('I', "\x03").reply().verdict("signal").has("signal", "SIGINT");
    // Even one that is typed before the program has started.
    let mut client = on_terminal("", json!({"argv": ["sleep", "100"]}));
    client.send('I', "\x03").reply().has("signal", "SIGINT");
}

#[test]
fn every_read_past_the_input_gets_an_end_of_file() {
    let mut client =
        on_terminal("stty -echo; echo ready; wc -c; wc -c; wc -c </dev/tty", json!({}));
    read_until(&mut client, "ready\r\n");
    client.send('I', "ab\ncd").send('I', "").reply().ok().prints("5\r\n0\r\n0\r\n");
    let raw = "sleep 0.1; stty raw -echo; head -c 1 | od -An -to1";
    on_terminal(raw, json!({"stdin": false})).reply().ok().prints(" 004\n");
}

#[test]
fn caps_and_clocks_hold_as_for_pipes() {
    let flood =
        on_terminal("head -c 300000 /dev/zero", json!({"limits": {"output": 1000}})).reply();
    flood.ok().prints([0; 1000]).has("stdout.bytes", 300_000);
    let fatal = json!({"limits": {"output": 1000}, "on_output_limit": "kill"});
    on_terminal("yes", fatal).reply().verdict("output");
    let short = json!({"limits": {"wall_ms": scaled_ms(300)}});
    on_terminal("echo a; read line", short)
        .reply()
        .verdict("wall_time")
        .prints("a\r\n")
        .says("input");
    let mut client = on_terminal("read one; read two", json!({"stdin_end": "stop"}));
    client.send('I', "a\n").send('I', "").reply().verdict("input");
}

#[test]
fn a_long_input_and_the_last_output_arrive_whole() {
    let mut client = on_terminal("stty -echo; echo ready; wc -l; seq 9000", json!({}));
    read_until(&mut client, "ready\r\n");
    let lines: String = (1..=9000).map(|line| format!("{line}\r\n")).collect();
    let run = client.send('I', "some words\n".repeat(20_000)).send('I', "").reply();
    run.ok().prints(format!("20000\r\n{lines}"));
}

#[test]
fn tty_is_refused_where_it_cannot_work() {
    for (more, cause) in [
        (json!({"stdin": false, "stdin_size": 0}), "stdin_size"),
        (json!({"stdin": false, "pair": "p"}), "pair"),
        (json!({"deny": ["terminals"]}), "terminals"),
    ] {
        on_terminal("true", more).reply().refused("request").says(cause);
    }
}
