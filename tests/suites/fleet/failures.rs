//! Hosts that die, fall silent or drain, as callers over HTTP see them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, thread};

use jaild_tests::*;

use crate::fleet::*;
use crate::jobe::{PREFIX, RunResult};

fn too_large_to_resend(script: &str) -> String {
    job(script).to_string() + &" ".repeat(100_000)
}

#[test]
fn a_job_outlives_its_host_and_then_its_daemon() {
    let fleet = Fleet::start(&[1, 1, 1]);
    let mut left: Vec<_> = fleet.hosts.iter().collect();
    let mut next = || {
        let sleeps = |host: &&Host| !host.sleepers().is_empty();
        left.remove(wait_for("the job has moved", || left.iter().position(sleeps)))
    };
    let request = begin_jobe(&fleet);
    let dead = next();
    dead.kill();
    fleet.balancer.wait_for_stat(&dead.name, "status", "DOWN");
    next().daemon.signal(Signal::KILL);
    next().wake(1);
    RunResult::of(&Response::read(request)).prints("woken\n");
}

#[test]
fn a_host_that_dies_takes_no_waiting_job_with_it() {
    let fleet = Fleet::start(&[1, 1]);
    let mut requests = vec![fleet.begin(ASLEEP), fleet.begin(ASLEEP)];
    eventually("both are busy", || fleet.hosts.iter().all(|host| host.sleepers().len() == 1));
    requests.extend([(); 8].map(|()| fleet.begin("echo woken")));
    fleet.balancer.wait_for_stat("BACKEND", "qcur", "8");
    fleet.hosts[0].kill();
    fleet.balancer.wait_for_stat("host1", "status", "DOWN");
    fleet.hosts[1].wake(1);
    fleet.hosts[1].wake(1);
    requests.into_iter().for_each(|request| assert_eq!(printed(request), "woken\n"));
}

#[test]
fn with_no_host_left_nobody_gets_a_mark() {
    let fleet = Fleet::start(&[1]);
    let lost = fleet.http().begin("POST", "/v1/runs", too_large_to_resend(ASLEEP).as_bytes());
    fleet.sleeper();
    fleet.hosts[0].kill();
    assert_eq!(Response::read(lost).json(502)["error"]["code"], "host_fault");
    fleet.balancer.wait_for_stat("host1", "status", "DOWN");
    assert_turned_away(fleet.begin("true"), begin_jobe(&fleet));
    for path in ["/healthz", &format!("{PREFIX}/languages")] {
        assert_eq!(fleet.http().get(path).json(503)["error"]["kind"], "busy");
    }
}

/// The checks are held off, as if they had not yet noticed.
#[test]
fn a_503_goes_to_another_host_and_the_last_one_is_an_overload() {
    let fleet = Fleet::edited(&[2, 2], &[], &["--lame-duck", "0s"]);
    let stop = |host: &Host| {
        assert_eq!(fleet.balancer.admin(&format!("disable health jobs/{}", host.name)), "");
        let keeps_it_alive =
            fleet.direct(host).begin("POST", "/v1/runs", job(ASLEEP).to_string().as_bytes());
        eventually("a job sleeps", || host.sleepers().len() == 1);
        host.gateway.signal(Signal::TERM);
        eventually("it refuses", || fleet.direct(host).get("/v1/status").status == 503);
        keeps_it_alive
    };
    let _first = stop(&fleet.hosts[0]);
    for _ in 0..4 {
        assert_eq!(printed(fleet.begin("echo hi")), "hi\n");
    }
    assert_ne!(fleet.balancer.stat("host1", "wredis"), "0");
    let _second = stop(&fleet.hosts[1]);
    assert_eq!(Response::read(fleet.begin("true")).json(503)["error"]["kind"], "busy");
    RunResult::of(&Response::read(begin_jobe(&fleet))).is(21, "");
}

#[test]
fn no_request_fails_while_a_host_drains_in_either_way_and_comes_back() {
    let mut fleet = Fleet::start(&[3, 3]);
    let (balancer, http) = (&fleet.balancer, fleet.http());
    assert_eq!(balancer.admin("set server jobs/host2 state drain"), "");
    let (request, mut socket) = (fleet.begin(ASLEEP), fleet.socket("/v1/socket"));
    submit(&mut socket, ASLEEP);
    eventually("both are on the first", || fleet.hosts[0].sleepers().len() == 2);
    assert_eq!(balancer.admin("set server jobs/host2 state ready"), "");

    let (host, is_over) = (&mut fleet.hosts[0], AtomicBool::new(false));
    // `scope` would wait for ever for the callers after a panic.
    struct Over<'a>(&'a AtomicBool);
    impl Drop for Over<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    thread::scope(|scope| {
        let _over = Over(&is_over);
        scope.spawn(|| {
            // So that no retry hides a refusal.
            let body = too_large_to_resend("true");
            while !is_over.load(Relaxed) {
                assert_eq!(
                    http.send("POST", "/v1/runs", body.as_bytes()).json(200)["verdict"],
                    "ok"
                );
                thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        assert_eq!(balancer.admin("set server jobs/host1 state drain"), "");
        host.wake(2);
        assert_eq!((printed(request), verdict(&mut socket)), (json!("woken\n"), json!("ok")));
        submit(&mut socket, ASLEEP);
        eventually("it sleeps again", || host.sleepers().len() == 1);
        assert_eq!(balancer.admin("set server jobs/host1 state ready"), "");

        host.gateway.signal(Signal::TERM);
        balancer.wait_for_stat("host1", "status", "DOWN");
        eventually("it refuses", || host.gateway.http().get("/").status == 503);
        host.wake(1);
        assert_eq!(verdict(&mut socket), "ok");
        host.restart();
        eventually("it works again", || host.jobs_done() > 0);
    });
}

/// It runs itself again in a network of its own, where a rule drops all that is for one host.
#[test]
fn a_job_outlives_a_host_that_falls_silent() {
    const OUTER: &str = "JAILD_TEST_OUTER_NETWORK";
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    let Some(outer) = env::var_os(OUTER) else {
        let mut again = under(&["unshare", "--net"], env::current_exe().unwrap().to_str().unwrap());
        again.args(["--exact", thread::current().name().unwrap()]).env(OUTER, network);
        let run = execute(&mut again);
        run.exits(0).check(run.out().contains("1 passed"), "one test to run");
        return;
    };
    assert_ne!(network, outer);
    Folder::made_by("ip link set lo up");
    let fleet = Fleet::start(&[1, 1]);
    let request = fleet.begin(ASLEEP);
    let first = fleet.sleeper();
    let (address, _) = fleet.hosts[first].gateway.address().split_once(':').unwrap();
    Folder::made_by(&format!(
        "nft 'table ip cut {{ chain in {{ type filter hook input priority 0; ip daddr {address} drop; }}; }}'"
    ));
    fleet.hosts[1 - first].wake(1);
    assert_eq!(printed(request), "woken\n");
    assert_eq!(fleet.balancer.stat(&fleet.hosts[first].name, "status"), "DOWN");
}
