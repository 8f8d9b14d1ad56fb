//! The builder, the supervisor, init and the job; and jails that are parked and used once.

use jaild_tests::*;

use crate::identity::assert_powerless;

#[test]
fn each_of_the_four_processes_has_only_its_rights() {
    let running = held("").start().ready();
    let daemon = Daemon::shared();
    let (builder, supervisor) = (daemon.builder(), daemon.supervisor());
    let (init, job) = (running.init(), running.process());

    assert_eq!((builder.number("Uid"), builder.number("Threads")), (0, 1));
    assert_eq!(supervisor.parent, builder.pid);
    assert_powerless(&supervisor);

    assert_eq!((init.name.as_str(), init.parent), ("jaild-init", builder.pid));
    assert_eq!(init.status("NSpid").last().unwrap(), "1");
    assert_eq!(init.namespace("user"), job.namespace("user"));
    assert_ne!(init.namespace("user"), builder.namespace("user"));

    let mut uids = [&builder, &supervisor, &init, &job].map(|process| process.number("Uid"));
    uids.sort_unstable();
    assert!(uids.is_sorted_by(|a, b| a < b), "{uids:?}");

    for controller in ["memory", "pids", "cpu"] {
        let cgroup = job.cgroup(controller);
        assert!(cgroup.contains(&format!("jaild-{}-", builder.pid)), "{cgroup}");
        assert_ne!(init.cgroup(controller), cgroup);
    }
}

#[test]
fn a_jail_is_confined_while_parked_and_serves_one_job() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let mut used = Vec::new();
    for _ in 0..3 {
        daemon.wait_for_load("parked", 1);
        let parked = daemon.builder().tree_named("jaild-parked");
        for process in &parked {
            assert_powerless(process);
            assert_eq!(process.number("Seccomp"), 2);
        }

        let running = held("").on(&daemon).start().ready();
        let (job, init) = (running.process(), running.init());
        assert!(parked.iter().any(|process| process.pid == job.pid), "{job:?} of {parked:?}");
        let cgroup = job.cgroup_folder("memory");
        assert!(cgroup.exists() && !used.contains(&cgroup), "{cgroup:?}");

        running.finish().ok();
        init.wait_until_gone();
        eventually("the job's cgroup is gone", || !cgroup.exists());
        used.push(cgroup);
    }
}

#[test]
fn a_job_leaves_nothing_for_the_next() {
    let look = "find /work /tmp /dev/shm -mindepth 1 | wc -l; ./syscall";
    let shmget = |flags| format!("{},42,4096,{flags}", libc::SYS_shmget);
    let litter = format!("touch /tmp/a /dev/shm/b c; {look} {} {}", shmget(0o1600), shmget(0));
    let first = sh(&litter).with_program("syscall").run();
    first.ok().prints("4\nok\nok\n");
    let next = sh(&format!("{look} {}", shmget(0))).with_program("syscall").run();
    next.ok().prints("1\nENOENT\n");
}

#[test]
fn the_daemon_holds_no_more_after_many_jobs_than_after_a_few() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let (builder, supervisor) = (daemon.builder(), daemon.supervisor());
    let mut client = daemon.connect();
    for _ in 0..200 / time_scale() {
        client.run(json!({"argv": ["true"]})).ok();
    }
    let count = |path| std::fs::read_dir(path).unwrap().count();
    let descriptors = |process: &Process| count(format!("/proc/{}/fd", process.pid));
    // Fewer of each than there were jobs, so not even one a job has leaked.
    eventually("descriptors are closed", || {
        descriptors(&builder).max(descriptors(&supervisor)) < 50
    });
    eventually("jails are destroyed", || builder.tree().len() <= 6);
}

#[test]
fn two_daemons_share_no_uid_and_leave_each_other_alone() {
    let first = held("").start().ready();
    let daemon = Daemon::start("parked = 1");
    let second = held("").on(&daemon).start().ready();
    let uids = |daemon: &Daemon, job: &Running| {
        [daemon.supervisor(), job.init(), job.process()].map(|process| process.number("Uid"))
    };
    let (ours, theirs) = (uids(Daemon::shared(), &first), uids(&daemon, &second));
    assert!(ours.iter().all(|uid| !theirs.contains(uid)), "{ours:?} and {theirs:?}");

    second.finish().ok();
    drop(daemon);
    first.finish().ok();
    command(&["true"]).run().ok();
}
