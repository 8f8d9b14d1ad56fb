//! A Jobe client's 404, upload and second run.

use jaild_tests::*;

use crate::fleet::*;
use crate::jobe::{CodeRunner, RunResult};

fn needs(file: &str) -> Value {
    let source = "print(open('a').read())";
    json!({"language_id": "python3", "sourcecode": source, "file_list": [[file, "a"]]})
}

/// Meets the 404, uploads the file, and gives the host that has it.
fn upload<'a>(fleet: &'a Fleet, client: &CodeRunner, file: &str) -> &'a Host {
    assert_eq!(client.post(&needs(file)).status, 404);
    assert_eq!(client.put(file, b"found").status, 204);
    let is_up = |host: &&Host| fleet.balancer.stat(&host.name, "status").starts_with("UP");
    let has_it = |host: &&Host| CodeRunner::new(fleet.direct(host)).head(file) == 204;
    fleet.hosts.iter().filter(is_up).find(has_it).unwrap()
}

#[test]
fn a_job_id_or_a_cookie_keeps_to_one_host_and_nothing_else_does() {
    let fleet = Fleet::start(&[1, 1, 1]);
    let statuses = |client: &CodeRunner, file: &str| {
        upload(&fleet, client, file);
        [(); 3].map(|()| client.post(&needs(file)).status)
    };
    let bare = CodeRunner { http: fleet.http() };
    assert!(statuses(&bare, "withnothing").contains(&404));
    assert_eq!(statuses(&CodeRunner::new(fleet.http()), "withjobid"), [200; 3]);

    // Such clients may begin with a run, or with a question.
    let answers = [bare.post(&needs("nowhere1")), bare.put("elsewhere", b"")];
    for (answer, file) in answers.iter().zip(["afterrun", "afterput"]) {
        let cookie = answer.header("Set-Cookie").unwrap().split(';').next().unwrap();
        let client = CodeRunner { http: fleet.http().header("Cookie", cookie) };
        assert_eq!(statuses(&client, file), [200; 3]);
    }
    assert_eq!(Response::read(fleet.begin("true")).header("Set-Cookie"), None);
}

#[test]
fn a_sequence_ends_on_a_host_that_drains_and_leaves_one_that_is_dead() {
    let fleet = Fleet::edited(&[1, 1], &[], &["--lame-duck", "1h"]);
    let client = CodeRunner::new(fleet.http());
    let first = upload(&fleet, &client, "12345678");
    first.gateway.signal(Signal::TERM);
    fleet.balancer.wait_for_stat(&first.name, "status", "DOWN");
    RunResult::of(&client.post(&needs("12345678"))).prints("found\n");

    first.kill();
    assert_ne!(upload(&fleet, &client, "12345678").name, first.name);
    RunResult::of(&client.post(&needs("12345678"))).prints("found\n");
}

#[test]
fn the_second_run_does_not_wait_a_second_time() {
    let fleet = Fleet::start(&[1]);
    let client = CodeRunner::new(fleet.http());
    let host = upload(&fleet, &client, "12345678");
    let _others = [fleet.begin(ASLEEP), fleet.begin(ASLEEP)];
    fleet.balancer.wait_for_stat("BACKEND", "qcur", "1");
    std::thread::scope(|scope| {
        scope.spawn(|| RunResult::of(&client.post(&needs("12345678"))).prints("found\n"));
        fleet.balancer.wait_for_stat("host1", "qcur", "1");
        host.wake(1);
    });
}
