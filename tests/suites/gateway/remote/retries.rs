//! When a job is sent again, and when it is not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jaild_tests::*;

use super::proxy::{Action, Proxy};
use super::{at, grade, marks, run, url, with_result};

const JOB: &str = "/v1/socket";
const PAIR: &str = "/v1/pair";
const STATUS: &str = "/v1/socket?status";
const LOSE_RESULT: Action = Action::CutAt("\"verdict\"");
const NO_HOST: Action = Action::Answer("503 Service Unavailable");

fn refusal(kind: &str) -> Action {
    Action::Say(frame('X', json!({"error": {"kind": kind, "message": "Not here."}}).to_string()))
}

#[test]
fn a_job_whose_host_was_lost_or_busy_is_sent_again() {
    for action in [Action::Close, NO_HOST, Action::CutAt("hello"), refusal("busy"), refusal("host")]
    {
        let proxy = Proxy::spoiling(JOB, 2, action);
        run(&proxy.url, "jailctl --retry-for 1m run -- echo hello").exits(0).prints("hello\n");
        assert_eq!(proxy.count(JOB), 3);
    }
}

#[test]
fn tries_are_bounded() {
    for (action, kind, tries) in [
        (LOSE_RESULT, "host", 5..=5),
        (refusal("request"), "request", 1..=1),
        (refusal("busy"), "busy", 3..=6),
    ] {
        let proxy = Proxy::spoiling(JOB, 99, action);
        run(&proxy.url, "jailctl --retry-for 300ms run --json -- true").refused(kind);
        assert!(tries.contains(&proxy.count(JOB)), "{kind}: {} tries", proxy.count(JOB));
    }
}

#[test]
fn input_that_was_read_is_given_again() {
    let lines = "seq 200000";
    let sum = Folder::default().sh(&format!("{lines} | cksum")).out();
    // The first job reads it to its end, and the second stops in its middle.
    for script in [
        "x=$(cksum); echo said >&2; echo $x",
        "dd bs=1 count=2 of=a 2>b; echo said >&2; cat a - | cksum",
    ] {
        let proxy = Proxy::spoiling(JOB, 2, Action::CutAt("said"));
        let line = format!("{lines} | jailctl run --json -- sh -c '{script}'");
        run(&proxy.url, &line).ok().has("stdout.text", sum.as_str());
        assert_eq!(proxy.count(JOB), 3);
    }
}

#[test]
fn too_much_input_to_give_again_is_a_refusal() {
    let proxy = Proxy::spoiling(JOB, 1, Action::CutAt("17825792"));
    run(&proxy.url, "head -c 17M /dev/zero | jailctl run --json --wall 1m -- wc -c")
        .refused("host");
    assert_eq!(proxy.count(JOB), 1);
}

#[test]
fn output_is_never_doubled() {
    let proxy = Proxy::spoiling(JOB, 2, LOSE_RESULT);
    run(&proxy.url, "jailctl run -- echo once").exits(71).prints("once\n").complains("lost");
    assert_eq!(proxy.count(JOB), 1);
    run(&proxy.url, "jailctl run --json -- echo once").ok().has("stdout.text", "once\n");
    assert_eq!(proxy.count(JOB), 3);

    let proxy = Proxy::spoiling(JOB, 1, LOSE_RESULT);
    let line = "jailctl run --json --collect a:/dev/stderr -- sh -c 'echo once >a'";
    assert_eq!(run(&proxy.url, line).refused("host").err(), "once\n");
}

#[test]
fn a_job_outlasts_its_daemons_death() {
    let mut daemon = Daemon::start("");
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let proxy = Proxy::start(&gateway, |_, _| Action::Pass);
    let mut client =
        Background::start(&mut at(&proxy.url, "exec jailctl run --json --wall 5m -- cat"));
    daemon.wait_for_load("running", 1);
    daemon.signal(Signal::KILL);
    eventually("it has tried more often than faults allow", || {
        proxy.count(JOB) > 5 || client.has_ended()
    });
    daemon.restart();
    with_result(client.finish()).ok();
}

#[test]
fn ctrl_c_ends_any_wait() {
    for (path, words) in [(JOB, "-- true"), (STATUS, "hello.py")] {
        for action in [Action::Hang, NO_HOST] {
            let proxy = Proxy::spoiling(path, usize::MAX, action);
            let line = format!("exec jailctl --retry-for 10m run --json {words}");
            let mut client = Background::start(&mut at(&proxy.url, &line));
            eventually("it waits", || proxy.count(path) > 0);
            client.signal(Signal::INT);
            with_result(client.wait()).verdict("cancelled").exits(137);
        }
    }
}

#[test]
fn lost_jobs_and_halves_of_pairs_change_no_mark() {
    let half = |side| Action::Say(vec![side]);
    for (example, submissions, path, fates) in [
        ("sum", "ben.py", JOB, vec![LOSE_RESULT, refusal("host"), NO_HOST]),
        ("guess", "accepted/*", PAIR, vec![LOSE_RESULT, half(0), half(1)]),
        // The first pair lists the tests.
        ("statistics", "ben.py", PAIR, vec![Action::Pass, LOSE_RESULT]),
    ] {
        let line = grade(example, submissions);
        let expected = marks(run(&url(Gateway::shared()), &line).exits(0));
        let spoilt = fates.len();
        let proxy = Proxy::start(Gateway::shared(), move |asked, earlier| {
            fates.get(earlier).filter(|_| asked == path).cloned().unwrap_or(Action::Pass)
        });
        assert_eq!(marks(run(&proxy.url, &line).exits(0)), expected);
        assert!(proxy.count(path) > spoilt);
    }
}

#[test]
fn a_fleet_that_stays_down_is_waited_for_once_for_the_whole_class() {
    for (example, solution) in [("sum", "solution.py"), ("statistics", "solutions/stats.py")] {
        let class = Folder::made_by(&format!(
            "for n in $(seq 40); do cp {}/assignments/{example}/{solution} $n.py; done",
            super::EXAMPLES
        ));
        // The first pair lists the assignment's tests.
        let proxy = Proxy::start(Gateway::shared(), |path, earlier| {
            if path == STATUS || (path, earlier) == (PAIR, 0) { Action::Pass } else { NO_HOST }
        });
        let files = class.path("*.py");
        let line = format!(
            "jailctl --retry-for 200ms grade assignments/{example} {files} --jobs 2 --format json"
        );
        let mut marks = marks(run(&proxy.url, &line).exits(71).complains("can't reach a host"));
        assert_eq!(marks.len(), 40);
        marks.dedup_by_key(|mark| mark["submission"].clone());
        marks.retain(|mark| mark["status"] == "ungradable" && mark["score"].is_null());
        assert_eq!(marks.len(), 40);
        assert!(proxy.count(JOB) + proxy.count(PAIR) < 40);
    }
}

#[test]
fn a_named_patience_covers_a_server_that_has_never_answered() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    let proxy = Proxy::start(Gateway::shared(), move |_, _| {
        if seen.load(SeqCst) { Action::Pass } else { Action::Close }
    });
    let mut patient =
        Background::start(&mut at(&proxy.url, "exec jailctl --retry-for 5m run -- echo hi"));
    eventually("it waits", || proxy.count(JOB) > 0);
    run(&proxy.url, "jailctl status --json").refused("host").says("check the URL");
    let tries = proxy.count(JOB);
    eventually("it has tried again", || proxy.count(JOB) > tries || patient.has_ended());
    is_up.store(true, SeqCst);
    patient.finish().exits(0).prints("hi\n");
}
