//! A job lives no longer than its owner.

use std::path::{Path, PathBuf};

use jaild_tests::*;

/// A job with a child that has left its session, and all that it has on the host.
struct Traces {
    processes: Vec<Process>,
    cgroups: [PathBuf; 3],
}

impl Traces {
    fn of_a_job_on(daemon: &Daemon) -> (Running, Self) {
        let job = held("(setsid sleep 300 &)").on(daemon).start().ready();
        let processes = job.init().tree();
        assert_eq!(processes.len(), 3, "{processes:?}");
        let cgroups = ["memory", "pids", "cpu"].map(|name| job.process().cgroup_folder(name));
        assert!(cgroups.iter().all(|cgroup| cgroup.exists()), "{cgroups:?}");
        (job, Self { processes, cgroups })
    }

    #[track_caller]
    fn wait_until_gone(&self) {
        self.processes.iter().for_each(Process::wait_until_gone);
        eventually("the job's cgroups are gone", || !self.cgroups.iter().any(|c| c.exists()));
    }

    #[track_caller]
    fn wait_until_the_daemons_cgroups_are_gone(&self) {
        let exists = |cgroup: &PathBuf| cgroup.parent().unwrap().exists();
        eventually("the daemon's cgroups are gone", || !self.cgroups.iter().any(exists));
    }
}

#[test]
fn nothing_outlives_the_first_process() {
    let (job, traces) = Traces::of_a_job_on(Daemon::shared());
    job.finish().ok();
    traces.wait_until_gone();
}

#[test]
fn hanging_up_kills_a_job_whose_input_is_backed_up() {
    let daemon = Daemon::start("parked = 1");
    let mut client = daemon.connect();
    client.submit(json!({"argv": ["sleep", "300"], "stdin": true})).send('I', vec![0; 150_000]);
    let job = wait_for("the job runs", || daemon.builder().tree_named("sleep").pop());
    drop(client);
    job.wait_until_gone();
}

#[test]
fn killing_the_client_kills_the_job() {
    for signal in [Signal::KILL, Signal::INT, Signal::TERM] {
        // The end of its input, which a dying client also brings, does not end this job.
        let mut job = sh("sleep 300 & echo ready; wait").start().ready();
        let (processes, cgroup) = (job.init().tree(), job.process().cgroup_folder("memory"));
        job.signal(signal);
        processes.iter().for_each(Process::wait_until_gone);
        eventually("the job's cgroup is gone", || !cgroup.exists());
    }
}

#[test]
fn killing_the_builder_kills_everything_and_a_restart_sweeps_up() {
    let mut daemon = Daemon::start("parked = 1");
    let (job, traces) = Traces::of_a_job_on(&daemon);
    let everything = daemon.builder().tree();
    daemon.signal(Signal::KILL);
    everything.iter().for_each(Process::wait_until_gone);
    job.wait().refused("host");

    assert!(Path::new(&daemon.socket()).exists(), "the restart must meet a stale socket");
    daemon.restart();
    traces.wait_until_the_daemons_cgroups_are_gone();
    command(&["true"]).on(&daemon).run().ok();
}

#[test]
fn killing_the_supervisor_kills_everything() {
    let daemon = Daemon::start("parked = 1");
    let (job, traces) = Traces::of_a_job_on(&daemon);
    let everything = daemon.builder().tree();
    daemon.supervisor().signal(Signal::KILL);
    job.wait().refused("host");
    daemon.wait().exits(71).complains("supervisor");
    everything.iter().for_each(Process::wait_until_gone);
    traces.wait_until_the_daemons_cgroups_are_gone();
}

#[test]
fn a_jail_whose_init_is_killed_is_a_host_error_and_no_verdict() {
    let (job, traces) = Traces::of_a_job_on(Daemon::shared());
    job.init().signal(Signal::KILL);
    job.wait().refused("host");
    traces.wait_until_gone();
}

#[test]
fn a_parked_jail_that_was_killed_costs_no_job() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    daemon.wait_for_load("parked", 1);
    for init in daemon.builder().tree_named("jaild-init") {
        init.signal(Signal::KILL);
        init.wait_until_gone();
    }
    sh("echo ran").on(&daemon).run().ok().prints("ran\n");
}

#[test]
fn sigterm_lets_running_jobs_finish_and_turns_the_rest_away() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let (job, traces) = Traces::of_a_job_on(&daemon);
    let mut waiting = daemon.connect();
    waiting.submit(json!({"argv": ["pwd"]}));
    daemon.wait_for_load("waiting", 1);
    let _idle = daemon.connect();
    let everything = daemon.builder().tree();

    daemon.signal(Signal::TERM);
    for run in [waiting.reply(), daemon.connect().run(json!({"argv": ["pwd"]}))] {
        run.refused("busy")
            .has("error.restarting", true)
            .has("error.code", "restarting")
            .prints("");
    }
    job.finish().ok();

    daemon.wait().exits(0);
    assert!(!Path::new(&daemon.socket()).exists());
    everything.iter().for_each(Process::wait_until_gone);
    traces.wait_until_the_daemons_cgroups_are_gone();
}

#[test]
fn a_client_that_goes_silent_is_dropped_but_a_quiet_job_is_not() {
    let daemon = Daemon::start(&format!("parked = 1\nidle_timeout = \"{}ms\"", scaled_ms(1000)));
    let quiet = held("").on(&daemon).start().ready();
    let upload = json!({"argv": ["true"], "files": [{"name": "f", "size": 10}]});
    let beginnings = [vec![], b"J\0\0".to_vec(), [job_frame(upload), frame('F', "half")].concat()];
    let silent = beginnings.map(|bytes| {
        let mut client = daemon.connect();
        client.write(&bytes);
        client
    });
    for mut client in silent {
        while let Some((letter, _)) = client.receive() {
            assert_eq!(letter, 'X');
        }
    }
    quiet.finish().ok();
}
