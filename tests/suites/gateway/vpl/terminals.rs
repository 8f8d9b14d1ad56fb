//! Run, Debug and `directrun`.

use jaild_tests::*;

use super::moodle;
use crate::moodle::running;
use crate::page::browser::Browser;

#[test]
fn keys_go_through_the_line_discipline() {
    let moodle = moodle();
    // Bash's own `read` would put off a signal that comes just before it blocks.
    let program = r#"echo $TERM; read a; echo "[$a]"; cat
        trap 'echo caught; exit' INT; (echo ready; exec cat)"#;
    let task = moodle.start(running(program, true));
    let (mut monitor, mut terminal) = task.terminal();
    terminal.until("xterm\r\n");
    terminal.press("añ\x7fb\r");
    assert_eq!(terminal.until("]\r\n"), "añ\x08 \x08b\r\n[ab]\r\n");
    terminal.press("\x04");
    terminal.until("ready\r\n");
    terminal.press("\x03");
    assert_eq!(terminal.rest(), "^Ccaught\r\n");
    assert!(monitor.rest().ends_with("close:") && !task.is_running());
}

#[test]
fn update_reaches_a_program_before_and_after_its_start() {
    let moodle = moodle();
    let mut request = running("cat a; read; cat a d/b", true);
    request["files"]["a"] = "first".into();
    let task = moodle.start(request);
    let mut monitor = task.monitor();
    monitor.until("run:terminal");
    assert!(task.update(json!({"a": "second"})));
    let mut terminal = task.open("executionticket", "execute").unwrap();
    terminal.until("second");
    assert!(task.update(json!({"a": "third", "d/b": " and new"})));
    terminal.press("\r");
    assert_eq!(terminal.rest(), "\r\nthird and new");
}

#[test]
fn gdb_stops_at_a_breakpoint() {
    let moodle = moodle();
    let mut request = running("gdb -q vpl_program", true);
    request["files"]["vpl_run.sh"] =
        "gcc -g -o vpl_program a.c; cp program.sh vpl_execution".into();
    request["files"]["a.c"] = "int f(int n) { return n; }\nint main() { return f(42); }".into();
    let task = moodle.start(request);
    let (_monitor, mut terminal) = task.terminal();
    terminal.until("(gdb) ");
    terminal.press("set style enabled off\rbreak f\rrun\r");
    terminal.until("f (n=42)");
}

#[test]
fn what_cannot_run_is_explained() {
    let moodle = moodle();
    for (script, said) in [
        ("echo no such type", "compilation:no such type\r\nclose:"),
        ("touch vpl_wexecution", "can't run programs with graphics"),
        ("touch vpl_webexecution", "can't run web apps"),
    ] {
        let mut request = running("", true);
        request["files"]["vpl_run.sh"] = script.into();
        let all = moodle.start(request).monitor().rest();
        assert!(all.contains(said) && all.ends_with("close:") && !all.contains("run:"), "{all}");
    }
}

#[test]
fn the_time_limit_is_named_on_both_sockets() {
    let moodle = moodle();
    let mut request = running("read", true);
    request["maxtime"] = 1.into();
    let task = moodle.start(request);
    let (mut monitor, mut terminal) = task.terminal();
    assert_eq!(terminal.rest(), "\r\nJail: execution time limit reached.\n");
    assert!(monitor.rest().ends_with("message:timeoutclose:"));
}

#[test]
fn directrun_has_no_monitor_and_its_limits_are_lowered() {
    let moodle = moodle();
    let mut request = running("pwd", true);
    (request["maxtime"], request["maxprocesses"]) = (1_000_000.into(), 10_000.into());
    let task = moodle.task(moodle.call("directrun", request));
    assert_eq!(
        (&task.tickets["homepath"], &task.tickets["monitorticket"]),
        (&json!("/work"), &Value::Null)
    );
    assert_eq!(task.open("executionticket", "execute").unwrap().rest(), "/work\r\n");
}

#[test]
fn a_browser_on_another_origin_gets_whole_characters() {
    let moodle = moodle();
    let program = r"printf '\342\202'; sleep 0.2; printf '\254 \377?'; read a; echo $a$a";
    let browser = Browser::start();
    let elsewhere = Gateway::start(Daemon::shared(), &["--no-keys"]);
    browser.open(&format!("{}/OK#", elsewhere.address()));
    let tickets = moodle.call("request", running(program, true));
    let page = "const [host, tickets] = arguments;
        const monitor = new WebSocket(`ws://${host}/${tickets.monitorticket}/monitor`);
        let screen = '';
        return new Promise((resolve) => {
            monitor.onclose = (event) => resolve([screen, event.wasClean]);
            monitor.onmessage = ({data}) => {
                if (data != 'run:terminal') return;
                const terminal = new WebSocket(`ws://${host}/${tickets.executionticket}/execute`);
                terminal.onmessage = ({data}) => (screen += data).endsWith('?') && terminal.send('ñ\\r');
            };
        });";
    let shown = browser.script(page, json!([Gateway::shared().address(), tickets]));
    assert_eq!(shown, json!(["€ \u{fffd}?ñ\r\nññ\r\n", true]));
}
