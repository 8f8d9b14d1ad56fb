//! With no daemon and no config, jailctl starts an engine of its own.

use jaild_tests::*;

use crate::identity::assert_powerless;

#[test]
fn it_runs_python_and_says_nothing_of_itself() {
    let run = python("print(input().upper())").input("hi\n").privately(&[]).run();
    run.ok().prints("HI\n").check(run.stderr.is_empty(), "nothing on stderr");
}

#[test]
fn it_has_every_layer_and_leaves_nothing_behind() {
    let job = held("./try write /dev/urandom /usr/new").with_program("try").privately(&[]);
    let job = job.start().ready();
    let (process, everything) = (job.process(), job.client().tree());
    assert_powerless(&process);
    assert_eq!(process.number("Seccomp"), 2);
    assert_ne!(process.namespace("net"), job.client().namespace("net"));
    let cgroup = process.cgroup_folder("memory");

    job.finish().ok().prints("EACCES\nEROFS\nready\n");
    everything.iter().for_each(Process::wait_until_gone);
    eventually("the engine's cgroup is gone", || !cgroup.parent().unwrap().exists());
    program("hog 100").options("--memory 16M").privately(&[]).run().verdict("memory");
}

#[test]
fn it_dies_with_jailctl() {
    let mut job = sh("echo ready; sleep 300").privately(&[]).start().ready();
    let (everything, cgroup) = (job.client().tree(), job.process().cgroup_folder("memory"));
    job.signal(Signal::KILL);
    everything.iter().for_each(Process::wait_until_gone);
    eventually("the engine's cgroup is gone", || !cgroup.parent().unwrap().exists());
}

// `privately` gives these wrappers a mount namespace of their own.

#[test]
fn it_does_not_bypass_an_administrators_config() {
    let configure = r#"mount -t tmpfs none /etc; mkdir /etc/jaild; : >/etc/jaild/jaild.toml; "$@""#;
    let run = sh("echo ran").privately(&["sh", "-ec", configure, "sh"]).run();
    run.refused("host").says("/run/jaild/jaild.sock").prints("");
}

#[test]
fn a_daemon_on_the_default_socket_comes_first() {
    let daemon = Daemon::start("parked = 1\n[ceiling]\npids = 3");
    let link =
        r#"mount -t tmpfs none /run; mkdir /run/jaild; ln -s "$0" /run/jaild/jaild.sock; "$@""#;
    let run = command(&["true"]).privately(&["sh", "-ec", link, &daemon.socket()]).run();
    run.ok().has("limits.pids", 3);
}
