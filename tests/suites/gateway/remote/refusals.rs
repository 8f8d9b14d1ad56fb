//! Keys, wrong servers, and what can't be done from afar.

use std::io::Write;
use std::net::TcpListener;

use jaild_tests::*;

use super::proxy::{Action, Proxy};
use super::{at, grade, marks, run, url, with_result};

#[test]
fn keys_are_checked_and_rationed_and_never_shown() {
    let keys = Keys::default();
    let (key, rationed) = (keys.add("course", ""), keys.add("slow", "--runs-per-hour 1"));
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    let with = |key: &str, line: &str| {
        let run = with_result(execute(at(&url(&gateway), line).env("JAILD_KEY", key)));
        run.check(key.is_empty() || !(run.out() + &run.err()).contains(key), "no key");
        run
    };
    let job = "jailctl --retry-for 100ms run --json -- env";
    with(&key, job).ok();
    with(&format!("\u{feff}{key}\r\n"), job).ok();
    with("", job).refused("request").says("needs a key: put it in JAILD_KEY");
    with("mistyped", job).refused("request").says("does not know the key");
    for quoted in [format!("“{key}”"), format!("{key}\n{key}")] {
        with(&quoted, job).refused("request").says("the key alone");
    }
    with(&rationed, job).ok();
    with(&rationed, job).refused("busy").says("over its rate");
    let class = with(&rationed, &format!("{} --retry-for 100ms", grade("sum", "ada.py")));
    assert_eq!(marks(class.exits(71).complains("over its rate"))[0]["score"], Value::Null);
}

#[test]
fn a_url_that_is_no_gateway_is_tried_once() {
    for status in ["200 OK", "404 Not Found", "302 Found\r\nLocation: /elsewhere", "junk"] {
        let proxy = Proxy::start(Gateway::shared(), move |_, _| Action::Answer(status));
        run(&proxy.url, "jailctl run --json -- true").refused("host").says("is no gateway");
        assert_eq!((proxy.count("/v1/socket"), proxy.count("/elsewhere")), (1, 0));
    }
    run("grader:4000", "jailctl status --json").refused("request").says("https://HOST:PORT");
}

#[test]
fn a_servers_names_and_words_do_no_harm() {
    let folder = Folder::made_by("mkdir here");
    let file = |name| frame('N', json!({"name": name, "size": 0, "executable": false}).to_string());
    let words = json!({"error": {"kind": "request", "message": "\u{1b}[2J"}}).to_string();
    let answers = [
        (file("../escaped"), "not asked for"),
        (file("out/../../escaped"), "not asked for"),
        (file("unasked"), "not asked for"),
        (frame('F', "stray"), "more of a file"),
        (frame('R', "["), "unreadable R frame"),
        (b"O\xff\xff\xff\xff".to_vec(), "no frame"),
        (frame('X', words), "\\u{1b}[2J"),
    ];
    let start = |(bytes, complaint)| {
        let proxy = Proxy::spoiling("/v1/socket", 99, Action::Say(bytes));
        let mut command = at(&proxy.url, "exec jailctl run --collect out -- true");
        (Background::start(command.current_dir(folder.path("here"))), complaint)
    };
    for (mut client, complaint) in answers.map(start) {
        client.finish().exits(71).complains(complaint);
    }
    folder.sh("find .").prints(".\n./here\n");
}

#[test]
fn a_server_can_not_send_more_than_the_job_may_produce() {
    let folder = Folder::default();
    let output = |megabytes| frame('O', vec![b'x'; MIB as usize]).repeat(megabytes);
    let file = |size: u64| {
        frame('N', json!({"name": "out", "size": size, "executable": false}).to_string())
    };
    let entries = |count| frame('D', r#"{"name": "out"}"#).repeat(count);
    for (options, bytes, excess) in [
        ("--output 2M", output(2), None),
        ("--output 2M", output(3), Some("2 MB of output")),
        ("", output(65), Some("64 MB of output")),
        ("--collect out --disk 1M", file(18 * MIB), Some("17 MB of files")),
        ("--collect out", file(3 << 30), Some("GB of files")),
        ("--collect out", entries(10_000), None),
        ("--collect out", entries(10_001), Some("10000 files")),
    ] {
        let proxy = Proxy::spoiling("/v1/socket", 99, Action::Insert(bytes));
        let mut command = at(&proxy.url, &format!("jailctl run --json {options} -- true"));
        let run = with_result(execute(command.current_dir(folder.root())));
        match excess {
            Some(words) => run.refused("host").has("error.code", "bad_server").says(words),
            None => run.ok(),
        };
    }
}

#[test]
fn pongs_do_not_pile_up_for_a_server_that_reads_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = Background::start(&mut at(&url, "exec jailctl run -- true"));
    let mut server = tungstenite::accept(listener.accept().unwrap().0).unwrap();
    server.read().unwrap();
    let peak = || Process::find(client.pid()).unwrap().number("VmHWM") * KIB;
    let before = peak();
    let ping = [&[0x89, 125][..], &[0; 125]].concat();
    let megabyte = [ping.repeat(8192), vec![0x82, 5], frame('W', "")].concat();
    for _ in 0..40 {
        server.get_mut().write_all(&megabyte).unwrap();
    }
    assert!(peak() - before < 8 * MIB, "{} MB", (peak() - before) / MIB);
}

#[test]
fn what_needs_this_machine_is_refused_before_anything_is_sent() {
    let proxy = Proxy::start(Gateway::shared(), |_, _| Action::Pass);
    for (words, cause, hint) in [
        ("run --json --workspace . -- ls", "--workspace does not work with --server", "--collect"),
        ("run --json --mount .:/data crash.c", "--mount does not work with --server", "--file"),
        ("doctor --json", "only run, grade, status and languages", "on the host itself"),
    ] {
        run(&proxy.url, &format!("jailctl {words}")).refused("request").says(cause).says(hint);
    }
    let alone = execute(Daemon::shared().jailctl().args(["--retry-for", "1s", "status"]));
    alone.exits(71).complains("add --server");
    assert_eq!(proxy.count("/v1/socket") + proxy.count("/v1/socket?status"), 0);
}

#[test]
fn an_assignment_that_the_hosts_cannot_serve_costs_no_mark() {
    for (setting, cause) in [
        ("image = 'absent'", "absent"),
        ("profile = 'absent'", "absent"),
        ("network = 'bridge'", "bridge"),
    ] {
        let folder = Folder::made_by("mkdir -p hw/tests; touch hw/tests/1.in hw/tests/1.out a.py");
        folder.write("hw/assignment.toml", setting);
        let line =
            format!("jailctl grade {} {} --format json", folder.path("hw"), folder.path("a.py"));
        run(&url(Gateway::shared()), &line).exits(71).has("status", "ungradable").says(cause);
    }
}
