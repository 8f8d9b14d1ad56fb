//! The log, and `jailctl status`.

use jaild_tests::*;

use crate::{connect_as_another_user, release, submit_held};

/// What it logs during `work`.
fn logged(work: impl FnOnce(&Daemon)) -> String {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    work(&daemon);
    daemon.signal(Signal::TERM);
    let log = daemon.wait().exits(0).err();
    let is_about_the_daemon = |line: &&str| line.contains(" ready") || line.contains(" draining");
    log.lines().filter(|line| !is_about_the_daemon(line)).map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_job_is_one_line_with_nothing_of_its_source_or_output() {
    let log = logged(|daemon| {
        let job = json!({
            "argv": ["sh", "-c", "cat secret-name -; echo $KEY >&2; exit 3 # secret-source"],
            "env": {"KEY": "secret-value"}, "files": [{"name": "secret-name", "size": 6}],
            "stdin": true, "queue_key": "cs101",
        });
        let mut client = connect_as_another_user(daemon);
        client.submit(job).send('F', "secret").send('I', "secret").send('I', "");
        client.reply().verdict("exit").prints("secretsecret");
    });
    assert!(log.lines().count() == 1 && !log.contains("secret"), "{log}");
    let fields = ["uid=12345", "cs101", "profile=\"default\"", "verdict=\"exit\""];
    for field in
        fields.iter().chain(&["wall_ms=", "starved_ms=", "cpu_ms=", "queue_ms=", "memory_peak="])
    {
        assert!(log.contains(field), "no {field} in {log}");
    }
}

#[test]
fn refused_and_abandoned_jobs_are_one_line_each_and_quote_nothing() {
    let log = logged(|daemon| {
        daemon.connect().run(json!({"argv": ["true"], "secret": 1})).refused("request");
        let abandoned = submit_held(daemon.connect(), json!({"env": {"KEY": "secret"}}));
        daemon.wait_for_load("running", 1);
        drop(abandoned);
        daemon.wait_for_load("running", 0);
    });
    assert!(log.lines().count() == 2 && !log.contains("secret"), "{log}");
}

#[test]
fn a_hostile_queue_key_stays_text() {
    let log = logged(|daemon| {
        let key = "a\" verdict=\"forged\"\nINFO job\r\u{1b}[2J\u{9b}\u{202e}\0";
        daemon.connect().run(json!({"argv": ["true"], "queue_key": key})).ok();
    });
    assert!(!log.trim_end().contains(|c: char| c.is_control() || c == '\u{202e}'), "{log:?}");
    assert!(log.contains("forged") && !log.contains("verdict=\"forged"), "{log}");
}

#[test]
fn status_shows_slots_queue_verdicts_and_latencies() {
    let daemon = Daemon::start("slots = 1\nparked = 1\nqueue = 7");
    for argv in [&["true"][..], &["false"], &["sleep", "0.2"]] {
        daemon.connect().run(json!({"argv": argv}));
    }
    daemon.connect().run(json!({"argv": []})).refused("request");
    let mut running = submit_held(daemon.connect(), json!({}));
    daemon.wait_for_load("running", 1);
    let _waiting = [(); 2].map(|()| submit_held(daemon.connect(), json!({})));
    daemon.wait_for_load("waiting", 2);

    let json = execute(daemon.jailctl().args(["status", "--json"])).exits(0).out();
    let totals = &serde_json::from_str::<Value>(&json).unwrap()["totals"];
    let [median, max] = ["median", "max"].map(|key| totals["wall_ms"][key].as_f64().unwrap());
    assert!(0.0 < median && median <= max && max >= 200.0, "{totals}");
    let text = execute(daemon.jailctl().arg("status")).exits(0).out();
    for row in [
        "slots        1 of 1 running\n",
        "queue        2 of 7 waiting\n",
        "verdicts     exit 1, ok 2\n",
        "refusals     request 1\n",
        "queue time   median ",
        &format!("run time     median {median:.1} ms, p99 {max:.1} ms, max {max:.1} ms\n"),
    ] {
        assert!(text.contains(row), "no {row:?} in\n{text}");
    }
    release(&mut running);
}

#[test]
fn the_builder_keeps_no_memory_of_past_jobs() {
    let daemon = Daemon::start("");
    let mut client = daemon.connect();
    let mut size_after = |jobs| {
        for _ in 0..jobs {
            client.run(json!({"argv": ["true"]})).ok();
        }
        daemon.builder().number("RssAnon")
    };
    let (before, after) = (size_after(50), size_after(500));
    assert!(after < before + 24, "it grew from {before} to {after} KB");
}
