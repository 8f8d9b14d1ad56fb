//! Work whose jobs must all run on one host, and hosts that differ from the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use jaild_protocol::client::{
    Cancel, Concurrency, Connection, Engine, Host, Pool, Request, Server,
};
use jaild_protocol::{Job, Refusal, RefusalCode};
use jaild_tests::*;

use crate::fleet::{Fleet, job};

fn engine(fleet: &Fleet) -> Engine {
    let server = Server::new(&fleet.balancer.url(), Some(&fleet.key), patience()).unwrap();
    Engine::over(Arc::new(server))
}

fn single(host: &mut Host) -> Result<(), Refusal> {
    host.connection().capture(&Request::new(Job::new(["true"]))).map(drop)
}

/// What the second job heard from the first.
fn pair(host: &mut Host) -> Result<Vec<u8>, Refusal> {
    let cancel = Cancel::new()?;
    let run = |script, connection: &mut Connection, name: &str| {
        let mut job = Job::new(["sh", "-c", script]);
        job.pair = Some(name.into());
        connection.capture(&Request { cancel: Some(&cancel), ..Request::new(job) })
    };
    let (_, listener) = host.pair(
        |connection, name| run("echo hello", connection, name),
        |connection, name| run("cat >&2", connection, name),
        || cancel.cancel(),
    )?;
    Ok(listener.stderr)
}

fn jobs_done(fleet: &Fleet) -> Vec<u64> {
    let mut counts: Vec<_> = fleet.hosts.iter().map(|host| host.jobs_done()).collect();
    counts.sort();
    counts
}

#[test]
fn pairs_and_single_jobs_of_one_piece_of_work_share_a_host() {
    let fleet = Fleet::start(&[1, 1, 1]);
    let work = |host: &mut Host| {
        single(host)?;
        let first = pair(host)?;
        single(host)?;
        Ok([first, pair(host)?].concat())
    };
    let heard = Pool::default().on_one_host(&engine(&fleet), Concurrency::Pair, work);
    assert_eq!(heard.unwrap(), b"hello\nhello\n");
    assert_eq!(jobs_done(&fleet), [0, 0, 6]);
}

#[test]
fn a_lasting_fault_is_tried_once_on_each_host() {
    let fleet = Fleet::start(&[1, 1, 1]);
    let mut tried = BTreeSet::new();
    let refused = Pool::default().on_one_host(&engine(&fleet), Concurrency::Single, |host| {
        assert!(tried.insert(host.id().to_owned()), "a host was tried twice");
        single(host).and(Err::<(), _>(Refusal::new(RefusalCode::ToolchainMissing, "")))
    });
    assert_eq!(refused.unwrap_err().code, RefusalCode::ToolchainMissing);
    assert_eq!(jobs_done(&fleet), [1, 1, 1]);
}

#[test]
fn a_job_is_at_fault_only_once_the_other_hosts_have_refused_it_too() {
    let fleet = Fleet::start(&[1, 1]);
    let mut codes = Vec::new();
    let refused = Pool::default().with(&engine(&fleet), |connection| {
        let mut job = Job::new(["true"]);
        job.profile = Some("absent".into());
        connection.capture(&Request::new(job)).inspect_err(|refusal| codes.push(refusal.code))
    });
    assert_eq!(refused.unwrap_err().code, RefusalCode::Invalid);
    assert_eq!(codes, [RefusalCode::HostRefused, RefusalCode::Invalid]);
}

#[test]
fn the_balancer_passes_over_a_host_that_lacks_the_key() {
    let (keys, outdated) = (Keys::default(), Keys::default());
    let key = keys.add("site", "");
    outdated.add("another", "");
    let gateways =
        [&keys, &outdated].map(|it| Gateway::start(Daemon::shared(), &["--keys", &it.path()]));
    let balancer = Balancer::start(&gateways.each_ref().map(|it| (it.address(), 2)), &[]);
    let http = |key| balancer.http().header("X-API-KEY", key);
    let spec = json!({"language_id": "python3", "sourcecode": "print(1)"});
    for _ in 0..4 {
        http(&key).post("/v1/runs", &job("true")).json(200);
        crate::jobe::CodeRunner::new(http(&key)).run(&spec).prints("1\n");
    }
    assert_eq!(
        http("mistyped").post("/v1/runs", &job("true")).json(401)["error"]["code"],
        "unknown_key"
    );
}
