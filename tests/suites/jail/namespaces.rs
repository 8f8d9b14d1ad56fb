//! Every job has namespaces of its own.

use std::net::TcpListener;
use std::process::Command;

use jaild_tests::*;

#[test]
fn all_seven_differ_from_the_hosts_and_from_another_jobs() {
    let jobs = [held("").start().ready(), held("").start().ready()];
    let [first, second] = jobs.each_ref().map(Running::process);
    let host = Daemon::shared().builder();
    for kind in ["user", "pid", "net", "mnt", "ipc", "uts", "cgroup"] {
        assert_ne!(first.namespace(kind), host.namespace(kind));
        assert_ne!(second.namespace(kind), host.namespace(kind));
        assert_ne!(first.namespace(kind), second.namespace(kind));
    }
}

#[test]
fn a_job_is_pid_2_and_sees_no_other_process() {
    sh("echo $$ /proc/[0-9]*").run().ok().prints("2 /proc/2\n");
}

#[test]
fn the_hosts_name_and_cgroup_paths_are_hidden() {
    sh("uname -n; grep -vc ':/$' /proc/self/cgroup").run().prints("jail\n0\n");
}

#[test]
fn a_server_on_the_hosts_loopback_is_out_of_reach() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    execute(Command::new(program_path("connect")).arg(&port)).prints("ok\n");
    program(&format!("connect {port}")).run().prints("ECONNREFUSED\n").has("denied", json!([]));
    let run = program(&format!("connect {port}")).options("--network none").run();
    run.prints("ENETUNREACH\n").verdict("exit").denied("connect", Some("network")).says("network");
}
